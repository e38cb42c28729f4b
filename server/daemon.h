// Runs the daemon, from parsing its flags to its exit status.
#pragma once

#include <functional>
#include <memory>

#include "kernels/backend/backend.h"
#include "server/engine/engine.h"

namespace lutd::server {

// For the build that injects faults. Both may be empty.
struct DaemonHooks {
  std::function<std::unique_ptr<backend::Backend>(std::unique_ptr<backend::Backend>)> wrap_backend =
      nullptr;
  std::function<void(engine::Engine&)> on_tick = nullptr;  // From the main thread, while it serves.
};

// To be called before any other thread starts. After a fault of the device it does not return.
int RunDaemon(int argc, char** argv, const DaemonHooks& hooks = {});

}  // namespace lutd::server
