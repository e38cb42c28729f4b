// Sends lookups whole if they are small, and otherwise in pieces that all read one generation.
#include <algorithm>
#include <utility>

#include "client/call.h"
#include "client/reserve_tensor.h"
#include "common/checks.h"
#include "kernels/core/macros.h"
#include "kernels/core/sizes.h"
#include "lutd/limits.h"
#include "proto/convert.h"

namespace lutd {
namespace {

// Of indices, and of rows. Every daemon accepts this much, whatever its flags.
constexpr uint64_t kPieceBytes = 4 * kMiB;

// How often a split batch starts again when one of its tables is swapped and the old one expires.
constexpr int kAttempts = 4;

// How often one piece follows the catalog, when the changes were all to other tables.
constexpr int kMoves = 100;

void Add(const GatherRequest& gather, uint64_t first_position, v1::LookupRequest& request) {
  v1::Lookup& lookup = *request.add_lookups();
  lookup.set_table(gather.table);
  ToProto(gather.indices, *lookup.mutable_gather()->mutable_indices());
  lookup.mutable_gather()->set_mode(static_cast<v1::GatherMode>(gather.mode));
  lookup.mutable_gather()->set_first_position(first_position);
}

// The views point into `response`.
absl::StatusOr<std::vector<TensorView>> Send(const Call& call, const v1::LookupRequest& request,
                                             v1::LookupResponse& response) {
  LUTD_RETURN_IF_ERROR(FromGrpc(call.stub.Lookup(call.NewContext().get(), request, &response)));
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
  for (const LookupRequest& lookup : lookups) Add(std::get<GatherRequest>(lookup), 0, request);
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
      LUTD_ASSIGN_OR_RETURN(Tensor rows, GatherAll(std::get<GatherRequest>(lookup)));
      results_.tensors.push_back(std::move(rows));
    }
    return std::move(results_);
  }

 private:
  absl::StatusOr<Tensor> GatherAll(const GatherRequest& gather) {
    // A piece of no indices tells how large a row is.
    LUTD_ASSIGN_OR_RETURN(const TensorView none, GatherPiece(gather, 0, 0));
    const TensorSpec& indices = gather.indices.spec;
    const uint64_t widest = std::max(none.spec.row_bytes(), indices.element_bytes());
    const uint64_t piece = std::max<uint64_t>(kPieceBytes / widest, 1);
    TensorSpec spec{none.spec.dtype, indices.shape, none.spec.record};
    spec.shape.insert(spec.shape.end(), none.spec.shape.begin() + 1, none.spec.shape.end());
    LUTD_ASSIGN_OR_RETURN(Tensor result, ReserveTensor(std::move(spec)));

    for (uint64_t first = 0; first < indices.elements(); first += piece) {
      const uint64_t count = std::min(piece, indices.elements() - first);
      LUTD_ASSIGN_OR_RETURN(const TensorView rows, GatherPiece(gather, first, count));
      result.bytes.insert(result.bytes.end(), rows.bytes.begin(), rows.bytes.end());
    }
    return result;
  }

  // The view lasts until the next piece.
  absl::StatusOr<TensorView> GatherPiece(GatherRequest piece, uint64_t first, uint64_t count) {
    const uint64_t index_bytes = piece.indices.spec.element_bytes();
    piece.indices.spec.shape = {count};
    piece.indices.bytes = piece.indices.bytes.subspan(first * index_bytes, count * index_bytes);
    v1::LookupRequest request;
    Add(piece, first, request);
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
      const std::string& name = std::get<GatherRequest>(lookup).table;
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
  uint64_t index_bytes = 0;
  for (const LookupRequest& lookup : lookups) {
    const auto& gather = std::get<GatherRequest>(lookup);
    LUTD_RETURN_IF_ERROR(CheckName(gather.table));
    LUTD_RETURN_IF_ERROR(AboutTable(gather.table, CheckIndices(gather.indices)));
    index_bytes += gather.indices.bytes.size();
  }
  // Only the daemon knows how large the reply will be, and asking first would slow small requests.
  if (index_bytes <= kPieceBytes && lookups.size() <= kMaxLookupsPerRequest) {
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
