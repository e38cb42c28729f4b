#include "server/rpc/lookup_calls.h"

#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "lutd/detail/macros.h"
#include "proto/convert.h"

namespace lutd {
namespace {

// Returns the response's payloads.
absl::StatusOr<std::unique_ptr<Payloads>> Lookup(Engine& engine, const v1::LookupRequest& request,
                                                 const Payloads& inputs,
                                                 v1::LookupResponse& response,
                                                 const Caller& caller) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(request.lookups_size()));
  std::vector<LookupSpec> lookups;
  std::list<std::vector<std::byte>> offsets;  // The host reads these, and so needs them whole.
  lookups.reserve(request.lookups_size());
  for (const v1::Lookup& message : request.lookups()) {
    absl::StatusOr<LookupRequest> lookup = FromProto(message);
    if (!lookup.ok()) return AboutTable(message.table(), lookup.status());
    Scattered scattered{inputs.Of(InputOf(*lookup).bytes), {}};
    if (auto* const pool = std::get_if<PoolRequest>(&*lookup)) {
      if (pool->weights) scattered.weights = inputs.Of(pool->weights->bytes);
      if (pool->offsets) {
        const Rope pieces = inputs.Of(pool->offsets->bytes);
        Flatten(pieces, offsets.emplace_back(LengthOf(pieces)).data());
        pool->offsets->bytes = offsets.back();
      }
    }
    lookups.push_back({*std::move(lookup), FirstPositionOf(message), std::nullopt, scattered});
  }

  LUTD_ASSIGN_OR_RETURN(Reply reply, engine.Lookup(lookups, ConsistencyOf(request), caller));
  auto outputs = std::make_unique<Payloads>();
  for (TensorView& result : reply.results) {
    result.bytes = outputs->Add({&result.bytes, 1});
    ToProto(result, *response.add_results());
  }
  outputs->Hold(std::move(reply.memory));
  response.set_generation(reply.generation);
  response.set_catalog_id(engine.catalog_id());
  return outputs;
}

}  // namespace

absl::Status ServeLookup(Engine& engine, Call& call) {
  auto response = std::make_unique<v1::LookupResponse>();
  std::unique_ptr<Payloads> outputs;
  {
    Payloads inputs;
    LUTD_ASSIGN_OR_RETURN(const auto request, ReadOnlyRequest<v1::LookupRequest>(call, &inputs));
    LUTD_ASSIGN_OR_RETURN(outputs, Lookup(engine, request, inputs, *response, call.caller()));
  }
  return call.Write(std::move(response), std::move(outputs), /*is_last=*/true);
}

absl::Status ServeLookupStream(Engine& engine, Call& call) {
  for (;;) {
    auto reply = std::make_unique<v1::StreamLookupsResponse>();
    absl::StatusOr<std::unique_ptr<Payloads>> outputs;
    {
      Payloads inputs;
      v1::StreamLookupsRequest request;
      LUTD_ASSIGN_OR_RETURN(const bool more, call.Read(request, &inputs));
      if (!more) return absl::OkStatus();
      LUTD_RETURN_IF_ERROR(call.CheckOpen());
      reply->set_id(request.id());
      outputs =
          Lookup(engine, request.request(), inputs, *reply->mutable_response(), call.caller());
      if (!outputs.ok()) {
        LUTD_RETURN_IF_ERROR(engine.fault());
        reply->mutable_error()->set_code(outputs.status().raw_code());
        reply->mutable_error()->set_message(std::string(outputs.status().message()));
      }
      call.CountRequest(outputs.status());
    }
    LUTD_RETURN_IF_ERROR(
        call.Write(std::move(reply), std::move(outputs).value_or(nullptr), /*is_last=*/false));
  }
}

}  // namespace lutd
