// Templates that turn a function which answers one request into a `Method::serve`. Each frees the
// request before it writes the reply, as `Call` requires.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/macros.h"
#include "proto/convert/payloads.h"
#include "server/engine/engine.h"
#include "server/rpc/call.h"

namespace lutd::rpc {

template <class Request, class Response,
          absl::Status (*kServe)(engine::Engine&, const Request&, Response&, const Call&)>
absl::Status Unary(engine::Engine& engine, Call& call) {
  auto response = std::make_unique<Response>();
  {
    LUTD_ASSIGN_OR_RETURN(const Request request, ReadSingleRequest<Request>(call));
    LUTD_RETURN_IF_ERROR(kServe(engine, request, *response, call));
  }
  return call.Write(std::move(response), nullptr, /*is_last=*/true);
}

// A response's payloads. Each is copied once, as is each of the request's: from gRPC's buffers to
// mapped memory, and back.
using Outputs = absl::StatusOr<std::unique_ptr<convert::Payloads>>;

template <class Request, class Response>
using LookUp = Outputs (*)(engine::Engine&, const Request&, const convert::Payloads& inputs,
                           Response&, const engine::Caller&);

template <class Request, class Response, LookUp<Request, Response> kLookUp>
absl::Status UnaryLookup(engine::Engine& engine, Call& call) {
  auto response = std::make_unique<Response>();
  std::unique_ptr<convert::Payloads> outputs;
  {
    convert::Payloads inputs;
    LUTD_ASSIGN_OR_RETURN(const auto request, ReadSingleRequest<Request>(call, &inputs));
    LUTD_ASSIGN_OR_RETURN(outputs, kLookUp(engine, request, inputs, *response, call.caller()));
  }
  return call.Write(std::move(response), std::move(outputs), /*is_last=*/true);
}

// A request that fails gets its error in a response, and the stream goes on.
template <class Request, class Response, LookUp<Request, Response> kLookUp,
          void (*kSetError)(const absl::Status&, Response&)>
absl::Status LookupStream(engine::Engine& engine, Call& call) {
  for (;;) {
    auto response = std::make_unique<Response>();
    Outputs outputs;
    {
      convert::Payloads inputs;
      Request request;
      LUTD_ASSIGN_OR_RETURN(const bool more, call.Read(request, &inputs));
      if (!more) return absl::OkStatus();
      LUTD_RETURN_IF_ERROR(call.CheckOpen());
      outputs = kLookUp(engine, request, inputs, *response, call.caller());
      if (!outputs.ok()) {
        LUTD_RETURN_IF_ERROR(engine.fault());
        kSetError(outputs.status(), *response);
      }
      call.CountRequest(outputs.status());
    }
    LUTD_RETURN_IF_ERROR(
        call.Write(std::move(response), std::move(outputs).value_or(nullptr), /*is_last=*/false));
  }
}

}  // namespace lutd::rpc
