// Sends lookups whole if they are small, and otherwise in pieces that all read one generation.
#include <algorithm>
#include <deque>
#include <functional>
#include <utility>

#include "client/call.h"
#include "client/lane/mappings.h"
#include "client/pieces.h"
#include "client/reserve_tensor.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd {
namespace {

// How often a split batch starts again when one of its tables is swapped and the old one expires.
constexpr int kAttempts = 4;

// How often one piece follows the catalog, when the changes were all to other tables.
constexpr int kMoves = 100;

// On lanes, the client copies one piece while the kernel serves another.
constexpr size_t kPiecesOnLanes = 2;

// Takes a lookup's result from front to back, into the user's memory or a new tensor.
class Sink {
 public:
  static absl::StatusOr<Sink> For(const TensorSpec& spec, const TensorSpan* out,
                                  LookupResults& results) {
    if (out == nullptr) {
      LUTD_ASSIGN_OR_RETURN(results.tensors.emplace_back(), ReserveTensor(spec));
      return Sink(&results.tensors.back(), nullptr);
    }
    // A record's description is only a label.
    if (spec.dtype != out->spec.dtype || spec.shape != out->spec.shape ||
        spec.element_bytes() != out->spec.element_bytes()) {
      return Invalid("the result is ", ToString(spec), ", but `out` is ", ToString(out->spec));
    }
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

 private:
  Sink(Tensor* tensor, std::byte* next) : tensor_(tensor), next_(next) {}

  Tensor* tensor_;
  std::byte* next_;
};

absl::StatusOr<LookupResults> SendWhole(const ClientCall& call,
                                        std::span<const LookupRequest> lookups,
                                        const Consistency& consistency, const TensorSpan* out) {
  const std::span<std::byte> output = out != nullptr ? out->bytes : std::span<std::byte>();
  LUTD_ASSIGN_OR_RETURN(const std::unique_ptr<Exchange> exchange,
                        call.Send({lookups, consistency, 0, output.size(), output.data()}));
  const Answer& answer = exchange->answer;
  LookupResults results{std::string(answer.catalog_id), answer.generation, {}};
  for (const Answer::Result& result : answer.results) {
    LUTD_ASSIGN_OR_RETURN(Sink sink, Sink::For(result.spec, out, results));
    sink.Append(result.bytes);
  }
  return results;
}

// One attempt at a batch. The first reply fixes the generation for all the others.
class SplitBatch {
 public:
  SplitBatch(const ClientCall& call, std::span<const LookupRequest> lookups,
             const Consistency& consistency, const TensorSpan* out)
      : call_(call),
        lookups_(lookups),
        out_(out),
        may_move_(!consistency.at_generation),
        consistency_(consistency) {}

  absl::StatusOr<LookupResults> Run() && {
    for (const LookupRequest& lookup : lookups_) LUTD_RETURN_IF_ERROR(RunAll(Pieces(lookup)));
    return std::move(results_);
  }

 private:
  struct Part {
    uint64_t first;
    uint64_t count;
    std::unique_ptr<Exchange> exchange = nullptr;
  };

  absl::Status RunAll(const Pieces& pieces) {
    // A piece of no items tells how large a row is.
    Part probe{0, 0};
    row_bytes_ = 0;
    LUTD_RETURN_IF_ERROR(SendWithCare(pieces, probe));
    const TensorSpec whole = pieces.Whole(probe.exchange->answer.results[0].spec);
    row_bytes_ = probe.exchange->answer.results[0].spec.row_bytes();
    probe.exchange.reset();
    LUTD_ASSIGN_OR_RETURN(Sink sink, Sink::For(whole, out_, results_));
    most_items_ = std::max<uint64_t>(kPieceBytes / std::max<uint64_t>(row_bytes_, 1), 1);

    // Later pieces are sent ahead. If one fails they are all dropped, and go one at a time.
    size_t window = call_.has_lanes() ? kPiecesOnLanes : Connection::kChannels;
    std::deque<Part> ahead;
    for (uint64_t done = 0, sent = 0; done < pieces.items();) {
      for (uint64_t next = ahead.empty() ? done : ahead.back().first + ahead.back().count;
           ahead.size() < window && next < pieces.items(); next += ahead.back().count) {
        Part& part = ahead.emplace_back(PartFrom(pieces, next));
        const Pieces::Piece piece = pieces.Cut(part.first, part.count);
        part.exchange = call_.Start(RequestFor(piece, part), sent++ % window);
      }
      Part part = ahead.empty() ? PartFrom(pieces, done) : std::move(ahead.front());
      if (part.exchange && part.exchange->Finish().status.ok() && Accept(part).ok()) {
        ahead.pop_front();
      } else {
        ahead.clear();
        window = 0;
        const absl::Status status = SendWithCare(pieces, part);
        if (absl::IsResourceExhausted(status) && part.count > 1) {
          most_items_ = part.count / 2;  // The daemon's flags allow less.
          continue;
        }
        LUTD_RETURN_IF_ERROR(status);
      }
      sink.Append(part.exchange->answer.results[0].bytes);
      done += part.count;
      call_.Report(done * row_bytes_, whole.size_bytes());
    }
    return absl::OkStatus();
  }

  Part PartFrom(const Pieces& pieces, uint64_t first) const {
    const uint64_t left = pieces.items() - first;
    uint64_t count = std::min(most_items_, left);
    while (count > 1 && pieces.InputBytes(first, count) > kPieceBytes) count /= 2;
    // Then the next piece is aligned too, and can stay where it lies.
    if (count < left) count = pieces.Align(first, count, lane::kAlignmentBytes);
    return {first, count};
  }

  Request RequestFor(const Pieces::Piece& piece, const Part& part) const {
    return {{&piece.lookup, 1},
            consistency_,
            piece.first_position,
            part.count * row_bytes_,
            out_ == nullptr ? nullptr : out_->bytes.data() + part.first * row_bytes_};
  }

  // With retries, and from a later generation if that has the same tables.
  absl::Status SendWithCare(const Pieces& pieces, Part& part) {
    const Pieces::Piece piece = pieces.Cut(part.first, part.count);
    part.exchange.reset();
    for (int moves = 0;; ++moves) {
      absl::StatusOr<std::unique_ptr<Exchange>> sent = call_.Send(RequestFor(piece, part));
      if (sent.ok()) {
        part.exchange = *std::move(sent);
        return Accept(part);
      }
      if (!absl::IsFailedPrecondition(sent.status()) || !may_move_ || moves == kMoves) {
        return sent.status();
      }
      LUTD_ASSIGN_OR_RETURN(const Listing now, ListTables(call_));
      if (!HasTheSameTables(now)) return sent.status();
      consistency_.at_generation = results_.generation = now.generation;
    }
  }

  absl::Status Accept(const Part& part) {
    const Answer& answer = part.exchange->answer;
    if (results_.catalog_id.empty()) {
      results_.catalog_id = answer.catalog_id;
      consistency_.at_generation = results_.generation = answer.generation;
    } else if (results_.catalog_id != answer.catalog_id) {
      return absl::FailedPreconditionError("the daemon restarted in the middle of the batch");
    }
    const TensorSpec* const spec = answer.results.size() == 1 ? &answer.results[0].spec : nullptr;
    if (spec == nullptr || spec->shape.empty() || spec->shape[0] != part.count ||
        spec->size_bytes() != part.count * row_bytes_) {
      return absl::InternalError("the daemon's reply has the wrong shape");
    }
    return absl::OkStatus();
  }

  // If so, the rows gathered so far are also those of the listing's generation.
  bool HasTheSameTables(const Listing& now) const {
    return std::ranges::all_of(lookups_, [&](const LookupRequest& lookup) {
      const std::string& name = TableOf(lookup);
      const auto table = std::ranges::lower_bound(now.tables, name, {}, &TableInfo::name);
      return table != now.tables.end() && table->name == name &&
             table->generation <= results_.generation;
    });
  }

  const ClientCall& call_;
  const std::span<const LookupRequest> lookups_;
  const TensorSpan* const out_;
  const bool may_move_;  // To a later generation.
  Consistency consistency_;
  LookupResults results_;
  uint64_t row_bytes_ = 0;  // Of the result of the lookup at hand.
  uint64_t most_items_ = 0;
};

bool Overlap(Bytes a, Bytes b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

}  // namespace

absl::StatusOr<LookupResults> RunLookups(const ClientCall& call,
                                         std::span<const LookupRequest> lookups,
                                         const Consistency& consistency, const TensorSpan* out) {
  const auto copied_bytes = [](Bytes bytes) {
    return bytes.size() > kPieceBytes && lane::Locate(bytes) ? 0 : bytes.size();
  };
  uint64_t input_bytes = 0;
  for (const LookupRequest& lookup : lookups) {
    LUTD_RETURN_IF_ERROR(CheckName(TableOf(lookup)));
    LUTD_RETURN_IF_ERROR(ForEachTensor(lookup, [&](const TensorView& input) {
      input_bytes += copied_bytes(input.bytes);
      if (out != nullptr && Overlap(input.bytes, out->bytes)) {
        return Invalid("`out` overlaps an input");
      }
      return &input == OffsetsOf(lookup) ? lane::CheckOnHost(input.bytes) : absl::OkStatus();
    }));
    LUTD_RETURN_IF_ERROR(AboutTable(TableOf(lookup), CheckLookup(lookup)));
  }
  if (out != nullptr) LUTD_RETURN_IF_ERROR(CheckLength(out->spec, out->bytes.size()));

  // Only the daemon knows how large the reply will be, and asking first would slow small requests.
  if (input_bytes <= kPieceBytes && lookups.size() <= kMaxLookupsPerRequest &&
      (out == nullptr || copied_bytes(out->bytes) <= kPieceBytes)) {
    absl::StatusOr<LookupResults> results = SendWhole(call, lookups, consistency, out);
    if (!absl::IsResourceExhausted(results.status())) return results;
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    absl::StatusOr<LookupResults> results = SplitBatch(call, lookups, consistency, out).Run();
    if (!absl::IsFailedPrecondition(results.status()) || consistency.at_generation) return results;
  }
  return absl::UnavailableError("the batch's tables were swapped faster than it could be read");
}

}  // namespace lutd
