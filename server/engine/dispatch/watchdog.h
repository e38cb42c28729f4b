// Notices a kernel that has died or hangs, whether or not a request is waiting for it.
#pragma once

#include <chrono>
#include <thread>

#include "server/engine/dispatch/resident_kernel.h"

namespace lutd::engine {

// Fails the kernel if the device reports a fault, or if there are jobs and no block has made any
// progress for `stall_timeout`. A long job is no stall, since a long tile has a heartbeat.
// Watches until the thread is destroyed, which the kernel must outlive.
std::jthread StartWatchdog(ResidentKernel& kernel, std::chrono::milliseconds stall_timeout);

}  // namespace lutd::engine
