// Sends lookups whole if they are small, and otherwise in pieces that all read one generation.
#include <algorithm>
#include <deque>
#include <utility>

#include "client/grpc/call.h"
#include "client/grpc/piece_senders.h"
#include "client/lane/mappings.h"
#include "client/lane/pipeline.h"
#include "client/splitter.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/tensors.h"
#include "lutd/limits.h"

namespace lutd::client {
namespace {

// How often a split batch starts again when one of its tables is swapped and the old one expires.
constexpr int kMaxAttempts = 4;

// How often one piece moves on to a newer generation, in which only other tables have changed.
constexpr int kMaxAdvances = 100;

// Receives a lookup's result in order, and writes it to the user's memory or to a new tensor.
class Sink {
 public:
  static absl::StatusOr<Sink> For(const TensorSpec& spec, const TensorSpan* out,
                                  LookupResults& results) {
    if (out == nullptr) {
      LUTD_ASSIGN_OR_RETURN(results.tensors.emplace_back(), ReserveTensor(spec));
      return Sink(&results.tensors.back(), nullptr);
    }
    LUTD_RETURN_IF_ERROR(CheckOut(spec, out->spec));
    return Sink(nullptr, out->bytes.data());
  }

  void Append(Rope rope) {
    for (const Bytes piece : rope) {
      if (tensor_ != nullptr) {
        tensor_->bytes.insert(tensor_->bytes.end(), piece.begin(), piece.end());
      } else {
        next_ = piece.data() == next_ ? next_ + piece.size() : Flatten({&piece, 1}, next_);
      }
    }
  }

  // The memory that a new tensor has reserved. Empty for the user's memory.
  std::span<std::byte> fresh() const {
    if (tensor_ == nullptr) return {};
    return {tensor_->bytes.data(), tensor_->bytes.capacity()};
  }

 private:
  Sink(Tensor* tensor, std::byte* next) : tensor_(tensor), next_(next) {}

  Tensor* tensor_;
  std::byte* next_;
};

absl::StatusOr<LookupResults> SendWhole(const Call& call, std::span<const LookupRequest> lookups,
                                        const Consistency& consistency, const TensorSpan* out) {
  const std::span<std::byte> output = out != nullptr ? out->bytes : std::span<std::byte>();
  LUTD_ASSIGN_OR_RETURN(const std::unique_ptr<PendingRequest> pending,
                        call.Send({lookups, consistency, 0, output.size(), output.data()}));
  const Reply& reply = pending->reply;
  LookupResults results{std::string(reply.catalog_id), reply.generation, {}};
  for (const Reply::Result& result : reply.results) {
    LUTD_ASSIGN_OR_RETURN(Sink sink, Sink::For(result.spec, out, results));
    sink.Append(result.bytes);
  }
  return results;
}

// One attempt at a batch. The first reply fixes the generation for all the others.
class SplitBatch {
 public:
  SplitBatch(const Call& call, std::span<const LookupRequest> lookups,
             const Consistency& consistency, const TensorSpan* out)
      : call_(call),
        lookups_(lookups),
        out_(out),
        may_advance_(!consistency.at_generation),
        consistency_(consistency) {}

  absl::StatusOr<LookupResults> Run() && {
    if (out_ != nullptr) LUTD_RETURN_IF_ERROR(call_.AwaitLateWrites(out_->bytes));
    for (const LookupRequest& lookup : lookups_) LUTD_RETURN_IF_ERROR(RunAll(Splitter(lookup)));
    return std::move(results_);
  }

 private:
  // A range of a lookup's items, and the request for them once it is sent.
  struct Part {
    uint64_t first;
    uint64_t count;
    std::unique_ptr<PendingRequest> pending = nullptr;
  };

  absl::Status RunAll(Splitter splitter) {
    // A piece of no items tells how large a row is.
    Part probe{0, 0};
    row_bytes_ = 0;
    LUTD_RETURN_IF_ERROR(SendWithRetries(splitter, probe));
    const TensorSpec whole = splitter.Whole(probe.pending->reply.results[0].spec);
    row_bytes_ = probe.pending->reply.results[0].spec.row_bytes();
    probe.pending.reset();
    LUTD_ASSIGN_OR_RETURN(Sink sink, Sink::For(whole, out_, results_));
    max_items_ = splitter.items();

    // Several pieces are in flight at once. After a failure, the rest go one at a time. So do those
    // on lanes, which come here only if they copy little or a pipeline has declined them.
    const bool is_one_piece =
        PartFrom(splitter, 0, PieceSenders::kBytesInPiece).count == splitter.items();
    size_t max_in_flight = is_one_piece || call_.has_lanes() ? 0 : PieceSenders::kPiecesInFlight;
    PieceSenders senders(call_, sink.fresh());
    std::deque<Part> in_flight;
    for (uint64_t done = 0, next = 0; done < splitter.items();) {
      while (in_flight.size() < max_in_flight && next < splitter.items()) {
        Part& part = in_flight.emplace_back(PartFrom(splitter, next, PieceSenders::kBytesInPiece));
        next += part.count;
        Splitter::Piece piece = splitter.Cut(part.first, part.count);
        const Request request = RequestFor(piece, part);
        part.pending = senders.Start(std::move(piece), request);
      }
      Part part =
          in_flight.empty() ? PartFrom(splitter, done, kPieceBytes) : std::move(in_flight.front());
      if (part.pending && part.pending->Finish().status.ok() && Accept(part).ok()) {
        in_flight.pop_front();
      } else {
        in_flight.clear();
        max_in_flight = 0;
        const absl::Status status = SendWithRetries(splitter, part);
        if (absl::IsResourceExhausted(status) && part.count > 1) {
          max_items_ = part.count / 2;  // The daemon's flags allow only smaller requests.
          continue;
        }
        if (absl::IsOutOfRange(status) && CorrectPositions(splitter)) continue;
        LUTD_RETURN_IF_ERROR(status);
      }
      sink.Append(part.pending->reply.results[0].bytes);
      done += part.count;
      call_.ReportProgress(done * row_bytes_, whole.size_bytes());
    }
    return absl::OkStatus();
  }

  // An interp's short last axis is taken for one point's coordinates. If the grid has one axis, it
  // holds several points instead, and an error's position is wrong. Returns whether that was so.
  bool CorrectPositions(Splitter& splitter) const {
    const std::optional<LookupRequest> probe = splitter.ProbeForOneAxis();
    if (!probe || !call_.Send({{&*probe, 1}, consistency_}).ok()) return false;
    splitter.CountElementsAsPoints();
    return true;
  }

  Part PartFrom(const Splitter& splitter, uint64_t first, uint64_t piece_bytes) const {
    const uint64_t left = splitter.items() - first;
    const uint64_t rows = std::max<uint64_t>(piece_bytes / std::max<uint64_t>(row_bytes_, 1), 1);
    uint64_t count = std::min({rows, max_items_, left});
    while (count > 1 && splitter.InputBytes(first, count) > piece_bytes) count /= 2;
    // Keeps the next piece aligned, so that a lane can use it in a shared buffer without a copy.
    if (count < left) count = splitter.Align(first, count, lane::kAlignmentBytes);
    return {first, count};
  }

  Request RequestFor(const Splitter::Piece& piece, const Part& part) const {
    return {{&piece.lookup, 1},
            consistency_,
            piece.first_position,
            part.count * row_bytes_,
            out_ == nullptr ? nullptr : out_->bytes.data() + part.first * row_bytes_};
  }

  // Sends one piece. If the batch's generation is gone, tries a later one with the same tables.
  absl::Status SendWithRetries(const Splitter& splitter, Part& part) {
    const Splitter::Piece piece = splitter.Cut(part.first, part.count);
    part.pending.reset();
    for (int advances = 0;; ++advances) {
      absl::StatusOr<std::unique_ptr<PendingRequest>> sent = call_.Send(RequestFor(piece, part));
      if (sent.ok()) {
        part.pending = *std::move(sent);
        return Accept(part);
      }
      if (!absl::IsFailedPrecondition(sent.status()) || !may_advance_ || advances == kMaxAdvances) {
        return sent.status();
      }
      LUTD_ASSIGN_OR_RETURN(const Listing now, ListTables(call_));
      if (!HasTheSameTables(now)) return sent.status();
      consistency_.at_generation = results_.generation = now.generation;
    }
  }

  // Checks a piece's reply. The first one sets the batch's catalog id and generation.
  absl::Status Accept(const Part& part) {
    const Reply& reply = part.pending->reply;
    if (results_.catalog_id.empty()) {
      results_.catalog_id = reply.catalog_id;
      consistency_.at_generation = results_.generation = reply.generation;
    } else if (results_.catalog_id != reply.catalog_id) {
      return absl::FailedPreconditionError("the daemon restarted in the middle of the batch");
    }
    const TensorSpec* const spec = reply.results.size() == 1 ? &reply.results[0].spec : nullptr;
    if (spec == nullptr || spec->shape.empty() || spec->shape[0] != part.count ||
        spec->size_bytes() != part.count * row_bytes_) {
      return absl::InternalError("the daemon's reply has the wrong shape");
    }
    return absl::OkStatus();
  }

  // Whether the batch's tables are unchanged, so that the results so far hold for `now` as well.
  bool HasTheSameTables(const Listing& now) const {
    return std::ranges::all_of(lookups_, [&](const LookupRequest& lookup) {
      const std::string& name = TableOf(lookup);
      const auto table = std::ranges::lower_bound(now.tables, name, {}, &TableInfo::name);
      return table != now.tables.end() && table->name == name &&
             table->generation <= results_.generation;
    });
  }

  const Call& call_;
  const std::span<const LookupRequest> lookups_;
  const TensorSpan* const out_;
  const bool may_advance_;  // False if the caller asked for an exact generation.
  Consistency consistency_;
  LookupResults results_;
  uint64_t row_bytes_ = 0;  // Of the current lookup's result.
  uint64_t max_items_ = 0;  // In a piece, as far as the daemon's limits are known.
};

}  // namespace

absl::StatusOr<LookupResults> RunLookups(const Call& call, std::span<const LookupRequest> lookups,
                                         const Consistency& consistency, const TensorSpan* out) {
  // A large tensor in a shared buffer is not copied, so it does not make the batch split.
  const auto copied_bytes = [](Bytes bytes) {
    return bytes.size() > kPieceBytes && lane::client::Locate(bytes) ? 0 : bytes.size();
  };
  uint64_t input_bytes = 0;
  for (const LookupRequest& lookup : lookups) {
    LUTD_RETURN_IF_ERROR(CheckName(TableOf(lookup)));
    LUTD_RETURN_IF_ERROR(ForEachTensor(lookup, [&](const TensorView& input) {
      input_bytes += copied_bytes(input.bytes);
      if (out != nullptr && Overlap(input.bytes, out->bytes)) {
        return Invalid("`out` overlaps an input");
      }
      LUTD_RETURN_IF_ERROR(lane::client::CheckNoLateWrite(input.bytes));
      return &input == OffsetsOf(lookup) ? lane::client::CheckOnHost(input.bytes)
                                         : absl::OkStatus();
    }));
    LUTD_RETURN_IF_ERROR(AboutTable(TableOf(lookup), CheckLookup(lookup)));
  }
  if (out != nullptr) LUTD_RETURN_IF_ERROR(CheckLength(out->spec, out->bytes.size()));

  const std::span<std::byte> output = out != nullptr ? out->bytes : std::span<std::byte>();
  const bool is_for_pipeline =
      lane::client::IsForPipeline({lookups, {}, 0, output.size(), output.data()});
  if (is_for_pipeline) {
    LUTD_ASSIGN_OR_RETURN(auto results, call.RunPipeline(lookups, consistency, out));
    if (results) return *std::move(results);
  }
  // Only the daemon knows how large the reply will be, and asking first would slow small requests.
  if (input_bytes <= kPieceBytes && lookups.size() <= kMaxLookupsPerRequest &&
      (out == nullptr || copied_bytes(out->bytes) <= kPieceBytes)) {
    absl::StatusOr<LookupResults> results = SendWhole(call, lookups, consistency, out);
    if (!absl::IsResourceExhausted(results.status())) return results;
  }
  if (!is_for_pipeline && out == nullptr) {  // The results may be what is large.
    LUTD_ASSIGN_OR_RETURN(auto results, call.RunPipeline(lookups, consistency, out));
    if (results) return *std::move(results);
  }
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    absl::StatusOr<LookupResults> results = SplitBatch(call, lookups, consistency, out).Run();
    if (!absl::IsFailedPrecondition(results.status()) || consistency.at_generation) return results;
  }
  LUTD_RETURN_IF_ERROR(call.CheckUsable());  // Its error has the code of an expired generation.
  return absl::UnavailableError("the batch's tables were swapped faster than it could be read");
}

}  // namespace lutd::client
