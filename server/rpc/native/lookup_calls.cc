#include "server/rpc/native/lookup_calls.h"

#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "proto/convert/convert.h"
#include "server/rpc/handlers.h"

namespace lutd::rpc {
namespace {

Outputs Lookup(engine::Engine& engine, const v1::LookupRequest& request,
               const convert::Payloads& inputs, v1::LookupResponse& response,
               const engine::Caller& caller) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(request.lookups_size()));
  std::vector<engine::LookupSpec> lookups;
  std::list<std::vector<std::byte>> offsets;  // The engine needs each in one piece.
  lookups.reserve(request.lookups_size());
  for (const v1::Lookup& message : request.lookups()) {
    absl::StatusOr<LookupRequest> lookup = convert::FromProto(message);
    if (!lookup.ok()) return AboutTable(message.table(), lookup.status());
    engine::LookupSpec& spec = lookups.emplace_back(*std::move(lookup));
    spec.first_position = convert::FirstPositionOf(message);
    const auto pieces_of = [&](const TensorView& view) {
      const Rope pieces = inputs.Of(view.bytes);
      return engine::LookupSpec::Pieces(pieces.begin(), pieces.end());
    };
    spec.input = pieces_of(InputOf(spec.request));
    if (auto* const pool = std::get_if<PoolRequest>(&spec.request)) {
      if (pool->weights) spec.weights = pieces_of(*pool->weights);
      if (pool->offsets) {
        const Rope pieces = inputs.Of(pool->offsets->bytes);
        Flatten(pieces, offsets.emplace_back(LengthOf(pieces)).data());
        pool->offsets->bytes = offsets.back();
      }
    }
  }

  LUTD_ASSIGN_OR_RETURN(engine::Reply reply,
                        engine.Lookup(lookups, convert::ConsistencyOf(request), caller));
  auto outputs = std::make_unique<convert::Payloads>();
  for (TensorView& result : reply.results) {
    result.bytes = outputs->Add({&result.bytes, 1});
    convert::ToProto(result, *response.add_results());
  }
  outputs->Hold(std::move(reply.memory));
  response.set_generation(reply.generation);
  response.set_catalog_id(engine.catalog_id());
  return outputs;
}

Outputs LookupOnStream(engine::Engine& engine, const v1::StreamLookupsRequest& request,
                       const convert::Payloads& inputs, v1::StreamLookupsResponse& response,
                       const engine::Caller& caller) {
  response.set_id(request.id());
  return Lookup(engine, request.request(), inputs, *response.mutable_response(), caller);
}

void SetError(const absl::Status& error, v1::StreamLookupsResponse& response) {
  convert::ToProto(error, *response.mutable_error());
}

}  // namespace

absl::Status ServeLookup(engine::Engine& engine, Call& call) {
  return UnaryLookup<v1::LookupRequest, v1::LookupResponse, Lookup>(engine, call);
}

absl::Status ServeLookupStream(engine::Engine& engine, Call& call) {
  return LookupStream<v1::StreamLookupsRequest, v1::StreamLookupsResponse, LookupOnStream,
                      SetError>(engine, call);
}

}  // namespace lutd::rpc
