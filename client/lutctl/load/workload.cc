// The gathers that a load sends, and the rows that they must give.
#include <algorithm>
#include <cstring>
#include <random>

#include "client/lutctl/load/load.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/sizes.h"

namespace lutd::lutctl::load {
namespace {

constexpr uint64_t kMaxBytes = 4 * kGiB;  // Of the table, and of one gather.
constexpr uint64_t kBytesOfAllGathers = 8 * kMiB;

}  // namespace

absl::StatusOr<Tensor> RandomTable(uint64_t rows, uint64_t row_bytes) {
  Tensor table{{DType::kUint8, {rows, row_bytes}}, {}};
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of the table", table.spec.size_bytes(), kMaxBytes));
  table.bytes.resize(table.spec.size_bytes());
  std::mt19937 random(1);
  std::ranges::generate(table.bytes, [&] { return static_cast<std::byte>(random()); });
  return table;
}

absl::StatusOr<std::vector<Gather>> MakeGathers(const Tensor& table, uint64_t lookups) {
  const uint64_t rows = std::min<uint64_t>(table.spec.shape[0], UINT32_MAX);
  if (rows == 0) return Invalid("the table has no rows");
  const uint64_t row_bytes = table.spec.row_bytes();
  const uint64_t size_bytes = SaturatingMultiply(lookups, sizeof(uint32_t) + row_bytes);
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of a request and its reply", size_bytes, kMaxBytes));

  std::vector<Gather> gathers(std::clamp<uint64_t>(kBytesOfAllGathers / size_bytes, 2, 64));
  std::mt19937 random(2);
  std::uniform_int_distribution<uint32_t> any_row(0, rows - 1);
  for (auto& [indices, result] : gathers) {
    indices = {{DType::kUint32, {lookups}}, std::vector<std::byte>(lookups * sizeof(uint32_t))};
    result = {table.spec, std::vector<std::byte>(lookups * row_bytes)};
    result.spec.shape[0] = lookups;
    for (uint64_t i = 0; i < lookups; ++i) {
      const uint32_t row = any_row(random);
      std::memcpy(&indices.bytes[i * sizeof row], &row, sizeof row);
      std::copy_n(table.bytes.data() + row * row_bytes, row_bytes,
                  result.bytes.data() + i * row_bytes);
    }
  }
  return gathers;
}

}  // namespace lutd::lutctl::load
