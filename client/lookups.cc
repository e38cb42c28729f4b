// Sends lookups whole if they are small, and otherwise in pieces that all read one generation.
#include <algorithm>
#include <utility>

#include "client/connection.h"
#include "client/pieces.h"
#include "client/reserve_tensor.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "lutd/detail/macros.h"
#include "lutd/detail/sizes.h"
#include "lutd/limits.h"
#include "proto/convert.h"

namespace lutd {
namespace {

// Of inputs, and of results.
constexpr uint64_t kPieceBytes = 4 * kMiB;

// How often a split batch starts again when one of its tables is swapped and the old one expires.
constexpr int kAttempts = 4;

// How often one piece follows the catalog, when the changes were all to other tables.
constexpr int kMoves = 100;

// The views point into `response`.
absl::StatusOr<std::vector<TensorView>> Send(const Call& call, const v1::LookupRequest& request,
                                             v1::LookupResponse& response) {
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    return FromGrpc(stub.Lookup(&context, request, &response));
  }));
  std::vector<TensorView> results;
  for (const v1::Tensor& message : response.results()) {
    LUTD_ASSIGN_OR_RETURN(TensorView result, FromProto(message));
    if (result.bytes.size() != result.spec.size_bytes()) break;
    results.push_back(std::move(result));
  }
  if (std::cmp_not_equal(results.size(), request.lookups_size())) {
    return absl::InternalError("the daemon's reply is incomplete");
  }
  return results;
}

absl::StatusOr<LookupResults> SendWhole(const Call& call, const std::vector<LookupRequest>& lookups,
                                        const Consistency& consistency) {
  v1::LookupRequest request;
  v1::LookupResponse response;
  for (const LookupRequest& lookup : lookups) ToProto(lookup, 0, *request.add_lookups());
  SetConsistency(consistency, request);
  LUTD_ASSIGN_OR_RETURN(const auto views, Send(call, request, response));
  LookupResults results{response.catalog_id(), response.generation(), {}};
  for (const TensorView& view : views) {
    results.tensors.push_back({view.spec, {view.bytes.begin(), view.bytes.end()}});
  }
  return results;
}

// One attempt at a batch. The first reply fixes the generation for all the others.
class SplitBatch {
 public:
  SplitBatch(const Call& call, const std::vector<LookupRequest>& lookups,
             const Consistency& consistency)
      : call_(call),
        lookups_(lookups),
        may_move_(!consistency.at_generation),
        consistency_(consistency) {}

  absl::StatusOr<LookupResults> Run() && {
    for (const LookupRequest& lookup : lookups_) {
      LUTD_ASSIGN_OR_RETURN(Tensor rows, RunAll(Pieces(lookup)));
      results_.tensors.push_back(std::move(rows));
    }
    return std::move(results_);
  }

 private:
  absl::StatusOr<Tensor> RunAll(const Pieces& pieces) {
    // A piece of no items tells how large a row is.
    LUTD_ASSIGN_OR_RETURN(const TensorView none, RunPiece(pieces, 0, 0));
    LUTD_ASSIGN_OR_RETURN(Tensor result, ReserveTensor(pieces.Whole(none.spec)));
    uint64_t most =
        std::max<uint64_t>(kPieceBytes / std::max<uint64_t>(none.spec.row_bytes(), 1), 1);

    for (uint64_t first = 0; first < pieces.items();) {
      uint64_t count = std::min(most, pieces.items() - first);
      while (count > 1 && pieces.InputBytes(first, count) > kPieceBytes) count /= 2;
      const absl::StatusOr<TensorView> rows = RunPiece(pieces, first, count);
      if (absl::IsResourceExhausted(rows.status()) && count > 1) {
        most = count / 2;  // The daemon's flags allow less.
        continue;
      }
      LUTD_RETURN_IF_ERROR(rows.status());
      result.bytes.insert(result.bytes.end(), rows->bytes.begin(), rows->bytes.end());
      first += count;
      call_.Report(result.bytes.size(), result.spec.size_bytes());
    }
    return result;
  }

  // The view lasts until the next piece.
  absl::StatusOr<TensorView> RunPiece(const Pieces& pieces, uint64_t first, uint64_t count) {
    v1::LookupRequest request;
    pieces.Write(first, count, *request.add_lookups());
    LUTD_ASSIGN_OR_RETURN(const auto views, SendAtOneGeneration(request));
    if (views[0].spec.shape.empty() || views[0].spec.shape[0] != count) {
      return absl::InternalError("the daemon's reply has the wrong shape");
    }

    if (results_.catalog_id.empty()) {
      results_.catalog_id = response_.catalog_id();
      consistency_.at_generation = results_.generation = response_.generation();
    } else if (results_.catalog_id != response_.catalog_id()) {
      return absl::FailedPreconditionError("the daemon restarted in the middle of the batch");
    }
    return views[0];
  }

  absl::StatusOr<std::vector<TensorView>> SendAtOneGeneration(v1::LookupRequest& request) {
    for (int moves = 0;; ++moves) {
      SetConsistency(consistency_, request);
      absl::StatusOr<std::vector<TensorView>> views = Send(call_, request, response_);
      if (!absl::IsFailedPrecondition(views.status()) || !may_move_ || moves == kMoves)
        return views;
      LUTD_ASSIGN_OR_RETURN(const Listing now, ListTables(call_));
      if (!HasTheSameTables(now)) return views;
      consistency_.at_generation = results_.generation = now.generation;
    }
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

  const Call& call_;
  const std::vector<LookupRequest>& lookups_;
  const bool may_move_;  // To a later generation.
  Consistency consistency_;
  v1::LookupResponse response_;
  LookupResults results_;
};

}  // namespace

absl::StatusOr<LookupResults> RunLookups(const Call& call,
                                         const std::vector<LookupRequest>& lookups,
                                         const Consistency& consistency) {
  uint64_t input_bytes = 0;
  for (const LookupRequest& lookup : lookups) {
    LUTD_RETURN_IF_ERROR(CheckName(TableOf(lookup)));
    LUTD_RETURN_IF_ERROR(AboutTable(TableOf(lookup), CheckLookup(lookup)));
    const Pieces pieces(lookup);
    input_bytes += pieces.InputBytes(0, pieces.items());
  }
  // Only the daemon knows how large the reply will be, and asking first would slow small requests.
  if (input_bytes <= kPieceBytes && lookups.size() <= kMaxLookupsPerRequest) {
    absl::StatusOr<LookupResults> results = SendWhole(call, lookups, consistency);
    if (!absl::IsResourceExhausted(results.status())) return results;
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    absl::StatusOr<LookupResults> results = SplitBatch(call, lookups, consistency).Run();
    if (!absl::IsFailedPrecondition(results.status()) || consistency.at_generation) return results;
  }
  return absl::UnavailableError("the batch's tables were swapped faster than it could be read");
}

}  // namespace lutd
