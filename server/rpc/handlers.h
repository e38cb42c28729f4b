// Templates that turn a function which answers one request into a `Method`. Each frees the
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

template <class Request, class Response>
Method Unary(const char* path,
             absl::Status (*answer)(engine::Engine&, const Request&, Response&, const Call&)) {
  const auto serve = [=](engine::Engine& engine, Call& call) -> absl::Status {
    auto response = std::make_unique<Response>();
    {
      LUTD_ASSIGN_OR_RETURN(const Request request, ReadSingleRequest<Request>(call));
      LUTD_RETURN_IF_ERROR(answer(engine, request, *response, call));
    }
    return call.Write(std::move(response), nullptr, /*is_last=*/true);
  };
  return {path, CallKind::kSingle, Role::kLookup, serve};
}

// The data of a response's tensors. It is copied only once, from mapped memory to gRPC's buffers,
// as a request's is in the other direction.
using Outputs = absl::StatusOr<std::unique_ptr<convert::Payloads>>;

template <class Request, class Response>
using LookUp = Outputs (*)(engine::Engine&, const Request&, const convert::Payloads& inputs,
                           Response&, const engine::Caller&);

template <class Request, class Response>
Method UnaryLookup(const char* path, LookUp<Request, Response> look_up) {
  const auto serve = [=](engine::Engine& engine, Call& call) -> absl::Status {
    auto response = std::make_unique<Response>();
    std::unique_ptr<convert::Payloads> outputs;
    {
      convert::Payloads inputs;
      LUTD_ASSIGN_OR_RETURN(const auto request, ReadSingleRequest<Request>(call, &inputs));
      LUTD_ASSIGN_OR_RETURN(outputs, look_up(engine, request, inputs, *response, call.caller()));
    }
    return call.Write(std::move(response), std::move(outputs), /*is_last=*/true);
  };
  return {path, CallKind::kSingle, Role::kLookup, serve};
}

// A request that fails gets its error in a response, and the stream goes on.
template <class Request, class Response>
Method LookupStream(const char* path, LookUp<Request, Response> look_up,
                    void (*set_error)(const absl::Status&, Response&)) {
  const auto serve = [=](engine::Engine& engine, Call& call) -> absl::Status {
    for (;;) {
      auto response = std::make_unique<Response>();
      Outputs outputs;
      {
        convert::Payloads inputs;
        Request request;
        LUTD_ASSIGN_OR_RETURN(const bool more, call.Read(request, &inputs));
        if (!more) return absl::OkStatus();
        LUTD_RETURN_IF_ERROR(call.CheckOpen());
        outputs = look_up(engine, request, inputs, *response, call.caller());
        if (!outputs.ok()) {
          LUTD_RETURN_IF_ERROR(engine.fault());
          set_error(outputs.status(), *response);
        }
        call.CountRequest(outputs.status());
      }
      LUTD_RETURN_IF_ERROR(
          call.Write(std::move(response), std::move(outputs).value_or(nullptr), /*is_last=*/false));
    }
  };
  return {path, CallKind::kStream, Role::kLookup, serve};
}

}  // namespace lutd::rpc
