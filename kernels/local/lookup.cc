#include "kernels/local/lookup.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/rope.h"
#include "kernels/local/cpu.h"
#include "kernels/local/gpu_status.h"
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

absl::Status Named(std::string_view table, const absl::Status& status) {
  return table.empty() ? status : AboutTable(table, status);
}

absl::StatusOr<Lookup> Lookup::Check(const Table& table, LookupRequest request,
                                     const Extras& extras) {
  Lookup lookup(table, std::move(request), extras);
  LUTD_RETURN_IF_ERROR(Named(TableOf(lookup.request_), lookup.Resolve()));
  return lookup;
}

absl::Status Lookup::Resolve() {
  const auto* const pool = std::get_if<PoolRequest>(&request_);
  LUTD_ASSIGN_OR_RETURN(const LookupRequest plain,
                        pool != nullptr ? WithoutExtras(*pool, extras_) : request_);
  const Bytes input = InputOf(plain).bytes;
  LUTD_RETURN_IF_ERROR(CheckShapes(plain, input.size(), /*weights_bytes=*/0));
  LUTD_ASSIGN_OR_RETURN(resolve::Resolved resolved,
                        resolve::Resolve(plain, table_->spec(), table_->schema(), table_->grid()));
  result_ = std::move(resolved.result);
  work_ = {.table = table_->descriptor(resolved.part),
           .lookup = resolved.lookup,
           .tuning_key = table_->tuning_key()};
  work_.lookup.input = input.data();
  if (resolved.find) keys_ = {table_->descriptor(resolve::Part::kIndex), *resolved.find};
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
  if (!keys_ && padding < 0 && -static_cast<uint64_t>(padding) > rows) {
    return Invalid("padding_idx is ", padding, ", but it has ", rows, " rows");
  }
  work_.SetPadding(padding, keys_ ? &*keys_ : nullptr);
  return absl::OkStatus();
}

absl::Status Lookup::CheckAddresses(Bytes out) const {
  LUTD_RETURN_IF_ERROR(CheckLength(result_, out.size()));
  if (work_.lookup.operation != detail::Operation::kGather || work_.table.is_encoded()) {
    LUTD_RETURN_IF_ERROR(CheckAligned(out.data(), result_.dtype));
  }
  return ForEachTensor(request_, [&](const TensorView& input) {
    if (Overlap(input.bytes, out)) return Invalid("`out` overlaps an input");
    return CheckAligned(input.bytes.data(), input.spec.dtype);
  });
}

absl::Status Lookup::SetOutput(std::span<std::byte> out) {
  work_.lookup.output = out.data();
  return Named(TableOf(request_), CheckAddresses(out));
}

absl::InlinedVector<Lookup::Piece, 1> Lookup::Pieces() const {
  detail::LocalWork work = work_;
  detail::Lookup& lookup = work.lookup;
  if (lookup.count == 0) return {};
  if (lookup.operation == detail::Operation::kPool) return {{{work, keys_}, 0}};
  if (extras_.refuse_negative && !keys_ && lookup.operation == detail::Operation::kGather &&
      lookup.gather.mode == GatherMode::kRaise) {
    RefuseNegative(work);
  }
  const auto [item_bytes, row_bytes] = detail::ItemSizesOf(work.table, lookup);
  const uint64_t items = InputOf(request_).bytes.size() / item_bytes;
  const uint64_t most = detail::MaxLookupsPerLaunch(row_bytes);
  absl::InlinedVector<Piece, 1> pieces;
  for (uint64_t first = 0; first < items; first += most) {
    lookup.count = std::min(items - first, most);
    lookup.input = work_.lookup.input + first * item_bytes;
    lookup.output = work_.lookup.output + first * (result_.size_bytes() / items);
    pieces.push_back({{work, keys_}, first});
  }
  return pieces;
}

absl::Status Lookup::Run(std::span<const Lookup> lookups, const StreamOptions& options) {
  if (lookups.size() > 1 && lookups[0].table_->gpu() != nullptr) {
    LUTD_ASSIGN_OR_RETURN(const bool is_done, TryTogether(lookups, options));
    if (is_done) return absl::OkStatus();
  }
  for (const Lookup& lookup : lookups) {
    LUTD_RETURN_IF_ERROR(Named(TableOf(lookup.request_), lookup.RunAlone(options)));
  }
  return absl::OkStatus();
}

// With shared launches, and one wait. Returns false if any reports something, but not which.
absl::StatusOr<bool> Lookup::TryTogether(std::span<const Lookup> lookups,
                                         const StreamOptions& options) {
  std::vector<detail::KeyedWork> works;
  std::vector<Gpu::Memory> tables;
  for (const Lookup& lookup : lookups) {
    for (const Piece& piece : lookup.Pieces()) works.push_back(piece.keyed);
    tables.push_back(lookup.table_->gpu_memory());
  }
  uint64_t report = detail::kNoBadIndex;
  LUTD_RETURN_IF_ERROR(
      OnGpu([&] { report = lookups[0].table_->gpu()->Run(works, tables, options); }));
  return report == detail::kNoBadIndex;
}

absl::Status Lookup::RunAlone(const StreamOptions& options) const {
  for (Piece& piece : Pieces()) {
    uint64_t report = detail::kNoBadIndex;
    if (Gpu* const gpu = table_->gpu()) {
      LUTD_RETURN_IF_ERROR(OnGpu(
          [&] { report = gpu->Run({&piece.keyed, 1}, {&table_->gpu_memory(), 1}, options); }));
    } else {
      report = RunOnCpu(piece.keyed);
    }
    if (report != detail::kNoBadIndex) return Explain(piece, report, options.stream);
  }
  return absl::OkStatus();
}

// As in the daemon, offsets that fall come first.
absl::Status Lookup::Explain(const Piece& piece, uint64_t report, CudaStream stream) const {
  const auto read = [&](std::span<std::byte> to, const std::byte* from) {
    if (Gpu* const gpu = table_->gpu()) return OnGpu([&] { gpu->Download(to, from, stream); });
    std::copy_n(from, to.size(), to.begin());
    return absl::OkStatus();
  };
  if (const TensorView* const offsets = OffsetsOf(request_)) {
    std::vector<std::byte> bytes(offsets->bytes.size());
    LUTD_RETURN_IF_ERROR(read(bytes, offsets->bytes.data()));
    LUTD_RETURN_IF_ERROR(CheckOffsets({offsets->spec, bytes}, work_.bags.indices));
  }
  if (report == detail::kBadOffsets) {
    return Invalid("with include_last_offset, the offsets must end with the number of indices, ",
                   work_.bags.indices);
  }
  if (report > detail::kBadOffsets) {
    return Invalid("bag ", report - detail::kFirstBagWithoutMean,
                   " has no mean, since its weights cancel or add up to infinity");
  }
  detail::Lookup as_given = piece.keyed.work.lookup;
  as_given.input_type = work_.lookup.input_type;
  return resolve::OutOfRangeError(as_given, report, piece.first_position, table_->spec(),
                                  table_->schema(), table_->grid(), read);
}

}  // namespace lutd::local
