// The owner of a table. Host compilers can include this header too.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/sizes.h"
#include "lutd/limits.h"
#include "lutd/table_options.h"

namespace lutd {

// Rows in the memory of the current device. Each launch copies them on chip anew, so it sees what
// earlier work in its stream wrote to `data()`. They must not change while it runs.
//
// Failures of CUDA throw std::system_error, and bad arguments std::invalid_argument.
template <class Row>
class DeviceTable {
  static_assert(std::is_trivially_copyable_v<Row>, "rows are copied as bytes");
  static_assert(sizeof(Row) <= kMaxRowBytes && alignof(Row) <= 128);

 public:
  DeviceTable() = default;

  // `rows` may be in host or device memory, and has been copied when this returns.
  DeviceTable(const Row* rows, size_t size, const TableOptions& options = {}) : size_(size) {
    set_options(options);
    if (size == 0) return;
    if (rows == nullptr) throw std::invalid_argument("lutd: the table's rows are null");
    const uint64_t size_bytes = detail::SaturatingMultiply(size, sizeof(Row));
    // Loads take whole vectors, so the last one is padded.
    constexpr uint64_t kPadBytes = 16;
    memory_ = detail::AllocateBuffer(detail::SaturatingAdd(size_bytes, kPadBytes));
    detail::ThrowIfError(cudaMemsetAsync(memory_.get() + size_bytes, 0, kPadBytes));
    detail::ThrowIfError(cudaMemcpyAsync(memory_.get(), rows, size_bytes, cudaMemcpyDefault));
    detail::ThrowIfError(cudaStreamSynchronize(nullptr));
  }

  // From a vector, an array or a span.
  template <std::ranges::contiguous_range Rows>
    requires std::is_same_v<std::ranges::range_value_t<Rows>, Row>
  explicit DeviceTable(const Rows& rows, const TableOptions& options = {})
      : DeviceTable(std::ranges::data(rows), std::ranges::size(rows), options) {}

  // A table that has been moved from is empty.
  size_t size() const { return memory_ ? size_ : 0; }
  Row* data() { return reinterpret_cast<Row*>(memory_.get()); }
  const Row* data() const { return reinterpret_cast<const Row*>(memory_.get()); }

  TableOptions options() const { return memory_ ? options_ : TableOptions{}; }
  // For later launches.
  void set_options(const TableOptions& options) {
    if (options.hot.first > options.hot.end || options.hot.end > size_) {
      throw std::invalid_argument("lutd: the hot rows " + std::to_string(options.hot.first) + ":" +
                                  std::to_string(options.hot.end) + " are no range of a table of " +
                                  std::to_string(size_) + " rows");
    }
    options_ = options;
  }

 private:
  detail::DeviceBuffer memory_;
  size_t size_ = 0;
  TableOptions options_;
};

template <std::ranges::contiguous_range Rows>
DeviceTable(const Rows&, const TableOptions& = {}) -> DeviceTable<std::ranges::range_value_t<Rows>>;

}  // namespace lutd
