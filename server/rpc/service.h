// lutd.v1.LutService: decodes, calls the engine, encodes.
#pragma once

#include <atomic>
#include <memory>

#include "server/engine/engine.h"

namespace grpc {
class Service;
}

namespace lutd {

// Once `draining` is set, new work is refused with UNAVAILABLE. Both must outlive the service.
std::unique_ptr<grpc::Service> MakeService(Engine& engine, const std::atomic<bool>& draining);

}  // namespace lutd
