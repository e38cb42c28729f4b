// The owner of a grid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "lutd/detail/calls/flaws.h"
#include "lutd/detail/grid/grid_flaws.h"
#include "lutd/detail/grid/interp_choices.h"
#include "lutd/detail/grid/packed_grid.h"
#include "lutd/detail/grid/wording.h"
#include "lutd/detail/sizes.h"
#include "lutd/detail/table/descriptor.h"
#include "lutd/detail/table/number_row.cuh"
#include "lutd/device_grid_ref.cuh"
#include "lutd/device_table.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd {
namespace detail {

struct GridAccess;

}  // namespace detail

struct GridRefOptions {
  InterpMethod method = InterpMethod::kLinear;
  std::optional<Outside> outside = std::nullopt;  // By default the grid's.
};

// Where the rows of a DeviceTable<Row> lie, in the memory of the current device. It serves any
// table that has as many rows as its shape. `Row` is a number, a std::array of numbers, float2,
// float3, float4 or double2.
//
// Failures of CUDA throw std::system_error, and bad arguments std::invalid_argument.
template <detail::NumberRow Row>
class DeviceGrid {
 public:
  // The table's rows, in order, fill an array of this shape, whose first axes `grid` describes. A
  // row of several numbers is one more axis.
  explicit DeviceGrid(Shape shape, Grid grid = {})
      : spec_{kElement.dtype, std::move(shape)}, grid_(std::move(grid)) {
    if (spec_.shape.empty()) throw std::invalid_argument("lutd: the grid's shape has no axes");
    rows_ = ProductFrom(0);
    if (!std::is_same_v<Row, detail::NumberOf<Row>>) spec_.shape.push_back(detail::kNumbersIn<Row>);
    detail::ThrowIfFlawed(FindFlaw());
    const std::vector<std::byte> packed = detail::PackGrid(spec_.shape, step_bytes(), grid_);
    std::memcpy(&on_host_, packed.data(), sizeof on_host_);
    on_device_ = DeviceTable<std::byte>(packed);
  }

  // Of the tables that it serves. A grid that has been moved from serves none.
  size_t rows() const { return on_device_.size() != 0 ? rows_ : 0; }
  // How many coordinates a point has, and how many numbers it gives.
  size_t rank() const { return detail::RankOf(grid_); }
  size_t channels() const { return grid_.per_channel ? rank() : ProductFrom(rank()); }

  // For your own kernels. Each entry of the grid must be one row of the table.
  auto ref(const GridRefOptions& options = {}) const {
    if (rows() == 0) throw std::invalid_argument("lutd: the grid has been moved from");
    if (channels() != detail::kNumbersIn<Row>) {
      throw std::invalid_argument(detail::Text("lutd: a point gives ", channels(),
                                               " numbers, but a row of the table has ",
                                               detail::kNumbersIn<Row>));
    }
    const detail::InterpChoices choices{.grid = grid_,
                                        .table = kElement.dtype,
                                        .points = kElement.dtype,
                                        .result = kElement.dtype,
                                        .method = options.method,
                                        .outside = options.outside};
    return DeviceGridRef<Row>(data(), on_host_, detail::IsEven(grid_), rows_, choices.Args());
  }

 private:
  friend detail::GridAccess;
  static constexpr detail::NumberType kElement = detail::NumberTypeOf<detail::NumberOf<Row>>();

  // Of the lengths of the axes from `first` on. It saturates.
  uint64_t ProductFrom(size_t first) const {
    uint64_t product = 1;
    for (size_t i = first; i < spec_.shape.size(); ++i) {
      product = detail::SaturatingMultiply(product, spec_.shape[i]);
    }
    return product;
  }

  // Of one step along the first axis, which is what the daemon calls a row.
  uint64_t step_bytes() const {
    return detail::SaturatingMultiply(ProductFrom(1), kElement.size_bytes);
  }

  detail::Flaw FindFlaw() const {
    if (rows_ == 0) return detail::NumbersName(spec_) + " has no entries to interpolate between";
    if (detail::Flaw flaw = detail::LimitFlaw("the size in bytes of a step along the first axis",
                                              step_bytes(), kMaxRowBytes)) {
      return flaw;
    }
    if (detail::Flaw flaw = detail::SizeFlaw(grid_)) return flaw;
    return detail::GridFlaw(spec_, grid_, detail::InQuotes);
  }

  const detail::GridRef* data() const {
    return reinterpret_cast<const detail::GridRef*>(on_device_.data());
  }

  TensorSpec spec_;  // Of the same table in the daemon.
  Grid grid_;
  size_t rows_ = 0;
  detail::GridRef on_host_ = {};  // Without its numbers.
  DeviceTable<std::byte> on_device_;
};

namespace detail {

struct GridAccess {
  template <class Row>
  static const Grid& GridOf(const DeviceGrid<Row>& grid) {
    return grid.grid_;
  }
  template <class Row>
  static const Shape& ShapeOf(const DeviceGrid<Row>& grid) {
    return grid.spec_.shape;
  }

  template <class Row>
  static TableDescriptor Describe(const DeviceTable<Row>& table, const DeviceGrid<Row>& grid) {
    return {.id = 0,
            .master = reinterpret_cast<const std::byte*>(table.data()),
            .rows = grid.spec_.shape[0],
            .row_bytes = static_cast<uint32_t>(grid.step_bytes()),
            .element = grid.kElement,
            .has_even_grid = IsEven(grid.grid_),
            .grid = grid.data()};
  }
};

}  // namespace detail
}  // namespace lutd
