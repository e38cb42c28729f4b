// Converts between the tensors of the Open Inference Protocol and the engine's.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "inference/inference.pb.h"
#include "lutd/limits.h"
#include "lutd/tensor.h"

namespace lutd::rpc {

struct InferenceType {
  DType dtype;
  const char* name;
  inference::DataType number;
};

inline constexpr auto kInferenceTypes = std::to_array<InferenceType>({
    {DType::kBool, "BOOL", inference::TYPE_BOOL},
    {DType::kInt8, "INT8", inference::TYPE_INT8},
    {DType::kInt16, "INT16", inference::TYPE_INT16},
    {DType::kInt32, "INT32", inference::TYPE_INT32},
    {DType::kInt64, "INT64", inference::TYPE_INT64},
    {DType::kUint8, "UINT8", inference::TYPE_UINT8},
    {DType::kUint16, "UINT16", inference::TYPE_UINT16},
    {DType::kUint32, "UINT32", inference::TYPE_UINT32},
    {DType::kUint64, "UINT64", inference::TYPE_UINT64},
    {DType::kFloat16, "FP16", inference::TYPE_FP16},
    {DType::kBfloat16, "BF16", inference::TYPE_BF16},
    {DType::kFloat32, "FP32", inference::TYPE_FP32},
    {DType::kFloat64, "FP64", inference::TYPE_FP64},
});

struct InferenceSpec {
  InferenceType type;
  std::vector<int64_t> shape;
};

// Describes the same bytes in a type that the protocol has. The parts of a complex number, and the
// bytes of a record, take one more axis.
inline InferenceSpec ToInference(const TensorSpec& spec) {
  using enum DType;
  DType part = spec.dtype;
  if (part == kFloat8E4M3 || part == kFloat8E5M2 || part == kRecord) part = kUint8;
  if (part == kComplex64) part = kFloat32;
  if (part == kComplex128) part = kFloat64;
  InferenceSpec result{*std::ranges::find(kInferenceTypes, part, &InferenceType::dtype),
                       {spec.shape.begin(), spec.shape.end()}};
  if (SizeOf(part) != SizeOf(spec.dtype)) {
    result.shape.push_back(static_cast<int64_t>(spec.element_bytes() / SizeOf(part)));
  }
  return result;
}

using InferenceInput = inference::ModelInferRequest::InferInputTensor;

inline absl::StatusOr<TensorSpec> SpecOfIndices(const InferenceInput& input) {
  const auto* const type =
      std::ranges::find(kInferenceTypes, input.datatype(), &InferenceType::name);
  if (type == kInferenceTypes.end() || !IsInteger(type->dtype)) {
    return Invalid("indices must be INT8 to INT64 or UINT8 to UINT64, and these are ",
                   Quote(input.datatype()));
  }
  LUTD_RETURN_IF_ERROR(CheckLimit("the rank", input.shape_size(), kMaxRank));
  for (const int64_t length : input.shape()) {
    if (length < 0) return Invalid("an axis has length ", length);
  }
  return TensorSpec{type->dtype, {input.shape().begin(), input.shape().end()}};
}

// Views the field of `contents` that goes with `spec`. The protocol stores narrower integers in 32
// bits, so their view has a 32-bit dtype.
inline absl::StatusOr<TensorView> ViewOfContents(const inference::InferTensorContents& contents,
                                                 const TensorSpec& spec) {
  const auto view = [&](const char* field, const auto& values) -> absl::StatusOr<TensorView> {
    if (std::cmp_not_equal(values.size(), spec.elements())) {
      return Invalid(ToString(spec), " has ", spec.elements(), " elements, but ", field, " has ",
                     values.size());
    }
    const uint32_t spare_bits = 8 * (sizeof values[0] - SizeOf(spec.dtype));
    for (const auto value : values) {
      if (value << spare_bits >> spare_bits != value) {
        return Invalid(ToString(spec), " cannot hold ", value);
      }
    }
    return ViewOf(std::span(values.data(), values.size()), spec.shape);
  };
  if (spec.dtype == DType::kInt64) return view("int64_contents", contents.int64_contents());
  if (spec.dtype == DType::kUint64) return view("uint64_contents", contents.uint64_contents());
  return IsSignedInteger(spec.dtype) ? view("int_contents", contents.int_contents())
                                     : view("uint_contents", contents.uint_contents());
}

}  // namespace lutd::rpc
