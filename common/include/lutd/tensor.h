// Arrays as lutd moves them: dense, row-major and little-endian.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lutd/dtype.h"

namespace lutd {

static_assert(std::endian::native == std::endian::little);

using Shape = std::vector<uint64_t>;

// One element of dtype `kRecord`: a struct or a fixed-length string.
struct Record {
  uint64_t size_bytes = 0;
  // The `descr` of a .npy header, as a Python literal: `'<U2'` or `[('x', '<f4'), ('n', '|u1')]`.
  // Optional. The daemon hands it back unchanged and never reads it.
  std::string description = {};

  bool operator==(const Record&) const = default;
};

// All of a tensor but its data. Sizes saturate at UINT64_MAX, so an absurd shape fails any limit.
struct TensorSpec {
  DType dtype = DType::kUint8;
  Shape shape = {};
  Record record = {};  // Empty unless `dtype` is `kRecord`.

  uint64_t elements() const;
  uint64_t element_bytes() const;
  uint64_t row_bytes() const;  // Of one step along the first axis.
  uint64_t size_bytes() const;

  bool operator==(const TensorSpec&) const = default;
};

// "float32[256, 3]"
std::string ToString(const TensorSpec& spec);

// A tensor whose data lives elsewhere.
struct TensorView {
  TensorSpec spec;
  std::span<const std::byte> bytes;
};

// A tensor that owns its data.
struct Tensor {
  TensorSpec spec;
  std::vector<std::byte> bytes;

  TensorView view() const { return {spec, bytes}; }

  // The data as `T`s, which the caller matches to `spec.dtype`.
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  bool operator==(const Tensor&) const = default;
};

// Views an array, vector or span of numbers as a tensor of the given shape.
template <class Values>
TensorView ViewOf(const Values& values, Shape shape) {
  const std::span span(values);
  return {{DTypeOf<typename decltype(span)::value_type>(), std::move(shape)}, std::as_bytes(span)};
}

// Views an array, vector or span of numbers as a tensor with one axis.
template <class Values>
TensorView ViewOf(const Values& values) {
  return ViewOf(values, {std::size(values)});
}

}  // namespace lutd
