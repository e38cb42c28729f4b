#include "kernels/local/lookup.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/rope.h"
#include "kernels/local/cpu.h"
#include "kernels/resolve/out_of_range.h"
#include "kernels/resolve/resolve.h"

namespace lutd::local {
namespace {

// A pool runs as one piece, so its positions must fit 32 bits.
constexpr uint64_t kMaxPoolItems = uint64_t{1} << 31;

// The pool as the daemon's checks know it: with an offset for each bag, and with no weights.
absl::StatusOr<LookupRequest> WithoutExtras(PoolRequest pool, const Extras& extras) {
  pool.weights.reset();
  if (!extras.include_last_offset || !pool.offsets || pool.offsets->spec.shape.size() != 1) {
    return pool;
  }
  auto& [spec, bytes] = *pool.offsets;
  LUTD_RETURN_IF_ERROR(CheckTensor(*pool.offsets));
  if (spec.shape[0] == 0) return Invalid("with include_last_offset, there must be an offset");
  --spec.shape[0];
  bytes = bytes.first(spec.size_bytes());
  return pool;
}

absl::Status CheckWeights(const TensorView& tensor, const PoolRequest& pool) {
  LUTD_RETURN_IF_ERROR(CheckTensor(tensor));
  const TensorSpec& weights = tensor.spec;
  const bool is_mask = weights.dtype == DType::kBool;
  if (!(is_mask || IsReal(weights.dtype)) || weights.shape != pool.indices.spec.shape) {
    return Invalid("weights are booleans or floats of 16 to 64 bits in the shape of the indices, ",
                   ToString(pool.indices.spec), ", and these are ", ToString(weights));
  }
  if (pool.reduce != Reduce::kMax || is_mask) return absl::OkStatus();
  return Invalid("the weights of a max can only be booleans");
}

absl::Status CheckAligned(const void* data, DType dtype) {
  if (detail::AlignmentOf(data) >= SizeOf(dtype)) return absl::OkStatus();
  return Invalid("an array of ", std::string(NameOf(dtype)), " does not start on a multiple of ",
                 SizeOf(dtype), " bytes");
}

// Reads the indices as unsigned, and hides the rows that a negative one would then stand for.
void RefuseNegative(detail::LocalWork& work) {
  NumberType& type = work.lookup.input_type;
  if (!type.is_signed()) return;
  work.table.rows = detail::InRangeLimit(type, work.table.rows);
  constexpr int kToUnsigned = static_cast<int>(DType::kUint8) - static_cast<int>(DType::kInt8);
  type.dtype = static_cast<DType>(static_cast<int>(type.dtype) + kToUnsigned);
}

}  // namespace

absl::StatusOr<Lookup> Lookup::Check(const Table& table, LookupRequest request,
                                     const Extras& extras) {
  Lookup lookup(table, std::move(request), extras);
  LUTD_RETURN_IF_ERROR(lookup.Resolve());
  return lookup;
}

absl::Status Lookup::Resolve() {
  const auto* const pool = std::get_if<PoolRequest>(&request_);
  LUTD_ASSIGN_OR_RETURN(const LookupRequest plain,
                        pool != nullptr ? WithoutExtras(*pool, extras_) : request_);
  const Bytes input = InputOf(plain).bytes;
  LUTD_RETURN_IF_ERROR(CheckShapes(plain, input.size(), /*weights_bytes=*/0));
  LUTD_ASSIGN_OR_RETURN(resolve::Resolved resolved,
                        resolve::Resolve(plain, table_->spec(), table_->grid()));
  result_ = std::move(resolved.result);
  work_ = {table_->descriptor(), resolved.lookup, {}};
  work_.lookup.input = input.data();
  return pool != nullptr ? ResolveBags(*pool) : absl::OkStatus();
}

absl::Status Lookup::ResolveBags(const PoolRequest& pool) {
  const uint64_t indices = pool.indices.spec.elements();
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of a pool's indices", indices, kMaxPoolItems));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of bags", result_.shape[0], kMaxPoolItems));
  detail::DirectBags& bags = work_.bags;
  bags.indices = indices;
  if (pool.offsets) {
    bags.offsets = {pool.offsets->bytes.data(), NumberType::Of(pool.offsets->spec.dtype)};
    bags.has_last_offset = extras_.include_last_offset;
  }
  if (pool.weights) {
    LUTD_RETURN_IF_ERROR(CheckWeights(*pool.weights, pool));
    work_.lookup.pool.weights = pool.weights->bytes.data();
    work_.lookup.pool.weight_type = NumberType::Of(pool.weights->spec.dtype);
  }
  if (!extras_.padding_index) return absl::OkStatus();

  const int64_t padding = *extras_.padding_index;
  const uint64_t rows = work_.table.rows;
  if (padding < 0 && -static_cast<uint64_t>(padding) > rows) {
    return Invalid("padding_idx is ", padding, ", but it has ", rows, " rows");
  }
  bags.padding = (padding < 0 ? rows : 0) + padding;
  bags.has_padding = bags.padding <= work_.lookup.input_type.largest();
  return absl::OkStatus();
}

absl::Status Lookup::CheckAddresses(Bytes out) const {
  LUTD_RETURN_IF_ERROR(CheckLength(result_, out.size()));
  if (work_.lookup.operation != detail::Operation::kGather) {
    LUTD_RETURN_IF_ERROR(CheckAligned(out.data(), result_.dtype));
  }
  return ForEachTensor(request_, [&](const TensorView& input) {
    if (Overlap(input.bytes, out)) return Invalid("`out` overlaps an input");
    return CheckAligned(input.bytes.data(), input.spec.dtype);
  });
}

absl::Status Lookup::Run(std::span<std::byte> out) const {
  LUTD_RETURN_IF_ERROR(CheckAddresses(out));
  detail::LocalWork work = work_;
  if (work.lookup.count == 0) return absl::OkStatus();
  work.lookup.output = out.data();
  if (work.lookup.operation == detail::Operation::kPool) return RunPiece(work, 0);

  const auto [item_bytes, row_bytes] = detail::ItemSizesOf(work.table, work.lookup);
  const uint64_t items = InputOf(request_).bytes.size() / item_bytes;
  const uint64_t most = detail::MaxLookupsPerLaunch(row_bytes);
  for (uint64_t first = 0; first < items; first += most) {
    work.lookup.count = std::min(items - first, most);
    work.lookup.input = work_.lookup.input + first * item_bytes;
    work.lookup.output = out.data() + first * (out.size() / items);
    LUTD_RETURN_IF_ERROR(RunPiece(work, first));
  }
  return absl::OkStatus();
}

absl::Status Lookup::RunPiece(detail::LocalWork work, uint64_t first_position) const {
  const detail::Lookup as_given = work.lookup;
  if (extras_.refuse_negative && work.lookup.operation == detail::Operation::kGather &&
      work.lookup.gather.mode == GatherMode::kRaise) {
    RefuseNegative(work);
  }
  const uint64_t report = RunOnCpu(work);
  if (report == detail::kNoBadIndex) return absl::OkStatus();
  LUTD_RETURN_IF_ERROR(CheckBags(report));
  const auto read = [](std::span<std::byte> to, const std::byte* from) {
    std::memcpy(to.data(), from, to.size());
    return absl::OkStatus();
  };
  return resolve::OutOfRangeError(as_given, report, first_position, table_->spec(), table_->grid(),
                                  read);
}

// OK if the report is of a bad index or point. As in the daemon, offsets that fall come first.
absl::Status Lookup::CheckBags(uint64_t report) const {
  if (const TensorView* const offsets = OffsetsOf(request_)) {
    LUTD_RETURN_IF_ERROR(CheckOffsets(*offsets, work_.bags.indices));
  }
  if (report < detail::kBadOffsets) return absl::OkStatus();
  if (report == detail::kBadOffsets) {
    return Invalid("with include_last_offset, the offsets must end with the number of indices, ",
                   work_.bags.indices);
  }
  return Invalid("bag ", report - detail::kFirstBagWithoutMean,
                 " has no mean, since its weights cancel or add up to infinity");
}

}  // namespace lutd::local
