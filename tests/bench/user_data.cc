#include "tests/bench/user_data.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/formats/formats.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"
#include "lutd/detail/lookup/indices.h"

namespace lutd::bench {
namespace {

// The baselines address a table with 32 bits.
constexpr uint64_t kMaxTableBytes = 4 * kGiB - 1;

absl::StatusOr<std::vector<uint64_t>> RowsOf(const Tensor& indices, uint64_t table_rows) {
  const NumberType type = NumberType::Of(indices.spec.dtype);
  std::vector<uint64_t> rows(indices.spec.elements());
  for (size_t i = 0; i < rows.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &indices.bytes[i * type.size_bytes], type.size_bytes);
    const bool is_in_range = bits < detail::InRangeLimit(type, table_rows);
    rows[i] =
        is_in_range ? bits : detail::RowForOutOfRange(bits, type, table_rows, GatherMode::kRaise);
    if (rows[i] == detail::kBadRow) return NoSuchRow({bits, type}, i, table_rows);
  }
  return rows;
}

Tensor Pack(std::span<const uint64_t> rows, DType dtype) {
  if (std::ranges::max(rows) > NumberType::Of(dtype).largest()) dtype = DType::kInt64;
  const size_t size = SizeOf(dtype);
  Tensor packed{{dtype, {rows.size()}}, std::vector<std::byte>(rows.size() * size)};
  for (size_t i = 0; i < rows.size(); ++i) std::memcpy(&packed.bytes[i * size], &rows[i], size);
  return packed;
}

}  // namespace

absl::StatusOr<UserData> MakeUserData(Tensor table, const Tensor& indices) {
  LUTD_RETURN_IF_ERROR(CheckTableSpec(table.spec));
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of the table", table.bytes.size(), kMaxTableBytes));
  if (table.bytes.empty()) return Invalid("the table is empty: ", ToString(table.spec));
  if (!IsInteger(indices.spec.dtype)) {
    return Invalid("the indices must be integers, but are ", ToString(indices.spec));
  }
  if (indices.bytes.empty()) return Invalid("there are no indices: ", ToString(indices.spec));

  LUTD_ASSIGN_OR_RETURN(const std::vector<uint64_t> rows, RowsOf(indices, table.spec.shape[0]));
  std::vector<uint64_t> lookups_by_row(table.spec.shape[0]);
  for (const uint64_t row : rows) ++lookups_by_row[row];
  return UserData{std::move(table), Pack(rows, indices.spec.dtype), std::move(lookups_by_row)};
}

absl::StatusOr<UserData> ReadUserData(const std::string& table, const std::string& indices) {
  const auto read = [](const std::string& word) {
    return formats::ReadSource(formats::ParseSource(word), {}, formats::Wanted::kOne);
  };
  LUTD_ASSIGN_OR_RETURN(FileContents table_file, read(table));
  LUTD_ASSIGN_OR_RETURN(const FileContents index_file, read(indices));
  LUTD_ASSIGN_OR_RETURN(UserData data, MakeUserData(std::move(table_file.tensors[0].tensor),
                                                    index_file.tensors[0].tensor));
  data.warnings = std::move(table_file.warnings);
  std::ranges::copy(index_file.warnings, std::back_inserter(data.warnings));
  return data;
}

RowRange DensestRange(std::span<const uint64_t> lookups_by_row, uint64_t max_rows) {
  RowRange best;
  uint64_t most = 0;
  uint64_t in_range = 0;
  for (uint64_t end = 1; end <= lookups_by_row.size(); ++end) {
    const uint64_t first = end - std::min(end, max_rows);
    in_range += lookups_by_row[end - 1];
    if (first > 0) in_range -= lookups_by_row[first - 1];
    if (in_range <= most) continue;
    most = in_range;
    best = {first, end};
  }
  while (!best.empty() && lookups_by_row[best.first] == 0) ++best.first;
  return best;
}

}  // namespace lutd::bench
