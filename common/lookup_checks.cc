#include "common/lookup_checks.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd {
namespace {

// Signed integers are sign-extended, so negative ones come out huge.
uint64_t IntegerAt(const TensorView& integers, uint64_t i) {
  const uint32_t size = SizeOf(integers.spec.dtype);
  const std::span<const std::byte> bytes = integers.bytes.subspan(i * size, size);
  const bool negative = IsSignedInteger(integers.spec.dtype) && bytes.back() >= std::byte{0x80};
  uint64_t value = negative ? UINT64_MAX : 0;
  std::memcpy(&value, bytes.data(), size);
  return value;
}

absl::Status CheckOffsetsShape(const TensorView& offsets, const TensorSpec& indices) {
  LUTD_RETURN_IF_ERROR(CheckTensor(offsets));
  LUTD_RETURN_IF_ERROR(CheckIntegers("offsets", offsets.spec));
  if (offsets.spec.shape.size() != 1 || indices.shape.size() != 1) {
    return Invalid("offsets and their indices have one axis each, and these are ",
                   ToString(offsets.spec), " and ", ToString(indices));
  }
  const uint64_t end = indices.shape[0];
  if (offsets.spec.shape[0] == 0 && end != 0) return Invalid(end, " indices have no offsets");
  return absl::OkStatus();
}

absl::Status Check(const GatherRequest& gather) {
  return CheckIntegers("indices", gather.indices.spec);
}

absl::Status Check(const PoolRequest& pool) {
  const TensorSpec& indices = pool.indices.spec;
  LUTD_RETURN_IF_ERROR(CheckIntegers("indices", pool.indices.spec));
  if (pool.offsets) {
    LUTD_RETURN_IF_ERROR(CheckOffsetsShape(*pool.offsets, indices));
  } else if (indices.shape.size() != 2) {
    return Invalid("without offsets, indices have the shape [bags, length], and these are ",
                   ToString(indices));
  }
  if (!pool.weights) return absl::OkStatus();

  const TensorSpec& weights = pool.weights->spec;
  if (pool.reduce != Reduce::kSum) return Invalid("weights go with a sum only");
  if (!IsReal(weights.dtype) || weights.shape != indices.shape) {
    return Invalid("weights are floats of 16 to 64 bits in the shape of the indices, ",
                   ToString(indices), ", and these are ", ToString(weights));
  }
  return absl::OkStatus();
}

absl::Status Check(const InterpRequest& interp) {
  const TensorSpec& points = interp.points.spec;
  LUTD_RETURN_IF_ERROR(CheckNumeric("points", points.dtype));
  const size_t names = interp.coordinates.size();
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of coordinates", names, kMaxGridAxes));
  if (names != 0 && (points.shape.empty() || points.shape.back() != names)) {
    return Invalid(names, " coordinates are named, but the points are ", ToString(points));
  }
  return interp.dtype ? CheckNumeric("a result", *interp.dtype) : absl::OkStatus();
}

absl::Status Check(const FindRequest& find) { return CheckIntegers("keys", find.keys.spec); }

}  // namespace

const TensorView& InputOf(const LookupRequest& lookup) {
  if (const auto* pool = std::get_if<PoolRequest>(&lookup)) return pool->indices;
  if (const auto* interp = std::get_if<InterpRequest>(&lookup)) return interp->points;
  if (const auto* find = std::get_if<FindRequest>(&lookup)) return find->keys;
  return std::get<GatherRequest>(lookup).indices;
}

const TensorView* WeightsOf(const LookupRequest& lookup) {
  const auto* pool = std::get_if<PoolRequest>(&lookup);
  return pool != nullptr && pool->weights ? &*pool->weights : nullptr;
}

const TensorView* OffsetsOf(const LookupRequest& lookup) {
  const auto* pool = std::get_if<PoolRequest>(&lookup);
  return pool != nullptr && pool->offsets ? &*pool->offsets : nullptr;
}

absl::Status CheckLookup(const LookupRequest& lookup) {
  const TensorView* const weights = WeightsOf(lookup);
  return CheckLookup(lookup, InputOf(lookup).bytes.size(),
                     weights == nullptr ? 0 : weights->bytes.size());
}

absl::Status CheckLookup(const LookupRequest& lookup, uint64_t input_bytes,
                         uint64_t weights_bytes) {
  LUTD_RETURN_IF_ERROR(CheckShapes(lookup, input_bytes, weights_bytes));
  const TensorView* const offsets = OffsetsOf(lookup);
  if (offsets == nullptr) return absl::OkStatus();
  return CheckOffsets(*offsets, InputOf(lookup).spec.shape[0]);
}

absl::Status CheckShapes(const LookupRequest& lookup, uint64_t input_bytes,
                         uint64_t weights_bytes) {
  LUTD_RETURN_IF_ERROR(CheckSpec(InputOf(lookup).spec));
  LUTD_RETURN_IF_ERROR(CheckLength(InputOf(lookup).spec, input_bytes));
  if (const TensorView* const weights = WeightsOf(lookup)) {
    LUTD_RETURN_IF_ERROR(CheckSpec(weights->spec));
    LUTD_RETURN_IF_ERROR(CheckLength(weights->spec, weights_bytes));
  }
  return std::visit([](const auto& any) { return Check(any); }, lookup);
}

absl::Status CheckOffsets(const TensorView& offsets, uint64_t end) {
  uint64_t previous = 0;
  for (uint64_t i = 0; i < offsets.spec.shape[0]; ++i) {
    const uint64_t offset = IntegerAt(offsets, i);
    if (offset < previous || offset > (i == 0 ? 0 : end)) {
      const std::string value = IsSignedInteger(offsets.spec.dtype)
                                    ? absl::StrCat(static_cast<int64_t>(offset))
                                    : absl::StrCat(offset);
      return Invalid("offset ", i, " is ", value,
                     "; offsets start at 0, never fall, and go no further than the ", end,
                     " indices");
    }
    previous = offset;
  }
  return absl::OkStatus();
}

absl::Status CheckOut(const TensorSpec& result, const TensorSpec& out) {
  if (result.dtype == out.dtype && result.shape == out.shape &&
      result.element_bytes() == out.element_bytes()) {
    return absl::OkStatus();
  }
  return Invalid("the result is ", ToString(result), ", but `out` is ", ToString(out));
}

absl::Status CheckNumeric(std::string_view what, DType dtype) {
  if (IsInteger(dtype) || IsReal(dtype)) return absl::OkStatus();
  return Invalid("interp cannot have ", std::string(what), " of ", std::string(NameOf(dtype)),
                 "; it takes integers, and floats of 16 to 64 bits");
}

uint64_t BagCount(const PoolRequest& pool) {
  return (pool.offsets ? *pool.offsets : pool.indices).spec.shape[0];
}

uint64_t BagStart(const PoolRequest& pool, uint64_t bag) {
  if (!pool.offsets) return bag * pool.indices.spec.shape[1];
  return bag == BagCount(pool) ? pool.indices.spec.shape[0] : IntegerAt(*pool.offsets, bag);
}

}  // namespace lutd
