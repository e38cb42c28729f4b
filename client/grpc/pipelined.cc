// The part of a call that hands a large batch to a pipeline of lanes.
#include <utility>
#include <vector>

#include "client/grpc/call.h"
#include "client/grpc/pages.h"
#include "client/lane/pipeline.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::client {
namespace {

// A vector clears its memory, and most of that time would go into faults on small pages.
absl::StatusOr<Tensor> ZerosInHugePages(const TensorSpec& spec) {
  LUTD_ASSIGN_OR_RETURN(Tensor tensor, ReserveTensor(spec));
  AskForHugePages({tensor.bytes.data(), spec.size_bytes()});
  tensor.bytes.resize(spec.size_bytes());
  return tensor;
}

}  // namespace

absl::StatusOr<std::optional<LookupResults>> Call::RunPipeline(
    std::span<const LookupRequest> lookups, const Consistency& consistency,
    const TensorSpan* out) const {
  std::optional<LookupResults> served;
  const auto attempt = [&]() -> absl::Status {
    const std::shared_ptr<lane::client::Session> session = FindSession();
    if (!session) return absl::OkStatus();
    if (out != nullptr) LUTD_RETURN_IF_ERROR(AwaitLateWrites(out->bytes));
    lane::client::Pipeline pipeline(session, lookups, consistency, deadline_);
    LUTD_ASSIGN_OR_RETURN(const bool may_run, pipeline.Probe());
    if (!may_run) return absl::OkStatus();

    LookupResults results{session->catalog_id(), pipeline.generation(), {}};
    std::vector<std::byte*> outputs;
    for (const TensorSpec& spec : pipeline.specs()) {
      if (out == nullptr) {
        LUTD_ASSIGN_OR_RETURN(results.tensors.emplace_back(), ZerosInHugePages(spec));
        outputs.push_back(results.tensors.back().bytes.data());
      } else {
        LUTD_RETURN_IF_ERROR(CheckOut(spec, out->spec));
        outputs.push_back(out->bytes.data());
      }
    }
    LUTD_ASSIGN_OR_RETURN(const bool has_run,
                          pipeline.Run(outputs, connection_.options_.on_progress));
    if (has_run) served = std::move(results);
    return absl::OkStatus();
  };
  LUTD_RETURN_IF_ERROR(Retry([&] { return AttemptResult{attempt()}; }));
  return served;
}

}  // namespace lutd::client
