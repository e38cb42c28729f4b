#include "tests/bench/cell.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "common/sizes.h"

namespace lutd::bench {
namespace {

constexpr std::array<uint64_t, 10> kGatherTableBytes = {
    256,        16 * kKiB,   64 * kKiB, 192 * kKiB, 384 * kKiB,
    768 * kKiB, 1536 * kKiB, 3 * kMiB,  4 * kMiB,   24 * kMiB};

std::string SizeName(uint64_t bytes) {
  if (bytes < kKiB) return absl::StrCat(bytes, "B");
  if (bytes < kMiB) return absl::StrCat(bytes / kKiB, "KiB");
  return absl::StrCat(static_cast<double>(bytes) / kMiB, "MiB");
}

std::string NameOf(Distribution distribution) {
  return std::array{"uniform", "zipf", "image", "hot"}.at(static_cast<size_t>(distribution));
}

Cell Gather(uint64_t row_bytes, uint64_t table_bytes,
            Distribution distribution = Distribution::kUniform) {
  return {.name = absl::StrCat("gather/", row_bytes, "B/", SizeName(table_bytes), "/",
                               NameOf(distribution)),
          .table = {DType::kUint8, {table_bytes / row_bytes, row_bytes}},
          .distribution = distribution};
}

Cell WithIndices(DType dtype, Cell cell) {
  cell.name.append("/").append(NameOf(dtype));
  cell.input = dtype;
  return cell;
}

void AddGathers(std::vector<Cell>& cells) {
  for (const uint64_t row_bytes : {1, 2, 4, 8, 12, 16, 64, 256}) {
    for (const uint64_t size : kGatherTableBytes) cells.push_back(Gather(row_bytes, size));
  }
  for (const Distribution skewed : {Distribution::kZipf, Distribution::kImage}) {
    for (const uint64_t row_bytes : {4, 16}) {
      for (const uint64_t size : kGatherTableBytes)
        cells.push_back(Gather(row_bytes, size, skewed));
    }
  }
  cells.push_back(WithIndices(DType::kInt64, Gather(4, 64 * kKiB)));
  cells.push_back(WithIndices(DType::kInt64, Gather(4, 768 * kKiB)));
  cells.push_back(WithIndices(DType::kUint8, Gather(1, 256)));
  cells.push_back(WithIndices(DType::kUint8, Gather(4, kKiB)));
  cells.push_back(WithIndices(DType::kUint16, Gather(2, 128 * kKiB)));

  constexpr uint64_t kFirstHotRow = 1'000'000;
  cells.push_back(Gather(4, 24 * kMiB, Distribution::kHot));
  cells.back().hot = {kFirstHotRow, kFirstHotRow + 128 * kKiB / 4};

  cells.push_back(Gather(4, 64 * kKiB));
  cells.back().name += "/host";
  cells.back().on_host = true;
}

void AddPools(DType dtype, uint64_t columns, uint32_t bag_length, std::vector<Cell>& cells) {
  for (const uint64_t size : {64 * kKiB, 768 * kKiB, 24 * kMiB}) {
    cells.push_back({.name = absl::StrCat("pool/f", 8 * SizeOf(dtype), "x", columns, "/",
                                          SizeName(size), "/bag", bag_length),
                     .kind = Kind::kPool,
                     .table = {dtype, {size / SizeOf(dtype) / columns, columns}},
                     .numbers_per_item = bag_length});
  }
}

Cell Interp(InterpMethod method, Shape shape, uint64_t channels,
            Distribution distribution = Distribution::kUniform) {
  const auto axes = static_cast<uint32_t>(shape.size());
  std::string name = method == InterpMethod::kLinear ? "interp/linear" : "interp/tetrahedral";
  if (channels > 1) shape.push_back(channels);
  for (size_t i = 0; i < shape.size(); ++i) absl::StrAppend(&name, i == 0 ? "/" : "x", shape[i]);
  return {.name = absl::StrCat(name, "/", NameOf(distribution)),
          .kind = Kind::kInterp,
          .table = {DType::kFloat32, shape},
          .input = DType::kFloat32,
          .distribution = distribution,
          .numbers_per_item = axes,
          .method = method};
}

void AddInterps(std::vector<Cell>& cells) {
  for (const Shape& shape : {Shape{4096}, Shape{262144}, Shape{1024, 768}}) {
    cells.push_back(Interp(InterpMethod::kLinear, shape, 1));
  }
  for (const InterpMethod method : {InterpMethod::kLinear, InterpMethod::kTetrahedral}) {
    for (const uint64_t side : {17, 33}) cells.push_back(Interp(method, {side, side, side}, 3));
  }
  cells.push_back(Interp(InterpMethod::kTetrahedral, {33, 33, 33}, 3, Distribution::kImage));
}

}  // namespace

uint64_t Cell::input_bytes() const { return uint64_t{numbers_per_item} * SizeOf(input); }

uint64_t Cell::output_bytes() const {
  if (kind != Kind::kInterp) return table.row_bytes();
  return SizeOf(table.dtype) * (table.shape.size() > numbers_per_item ? table.shape.back() : 1);
}

uint64_t Cell::items() const {
  if (on_host) return uint64_t{1} << 24;
  // A bag or a point reads many rows, so it takes longer for the bytes that it streams.
  const uint64_t traffic_bytes = kind == Kind::kGather ? 2 * kGiB : kGiB;
  return WholeTiles(traffic_bytes / (input_bytes() + output_bytes()));
}

uint64_t WholeTiles(uint64_t items) {
  constexpr uint64_t kLargestTile = 1 << 16;
  return items < kLargestTile ? items : items / kLargestTile * kLargestTile;
}

std::vector<Cell> AllCells() {
  std::vector<Cell> cells;
  AddGathers(cells);
  AddPools(DType::kFloat32, 1, 16, cells);
  AddPools(DType::kFloat32, 16, 16, cells);
  AddPools(DType::kFloat32, 64, 32, cells);
  AddPools(DType::kFloat16, 64, 32, cells);
  AddInterps(cells);
  return cells;
}

}  // namespace lutd::bench
