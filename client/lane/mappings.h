// The daemon's memory in this process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/rope.h"
#include "proto/lane/messages.h"

namespace lutd::lane {

using Mapping = std::shared_ptr<std::byte>;

absl::StatusOr<Mapping> MapHostMemory(int fd, uint64_t size_bytes);
// Loads the NVIDIA driver, which the client does not link.
absl::StatusOr<Mapping> MapDeviceMemory(int fd, uint64_t size_bytes, const std::string& gpu_uuid);

struct Whereabouts {
  uint64_t session;  // Its serial number.
  Place place;
  bool is_on_device;
  uint64_t bytes_to_end;  // Of what the user asked for.
};

// Lets Locate find the mapping, until the result goes. `on_free` is called after that.
Mapping Register(Mapping mapping, const Whereabouts& start, std::function<void()> on_free);

// Of the first byte, among the buffers of all clients.
std::optional<Whereabouts> Locate(Bytes bytes);

// For bytes that the CPU is about to touch.
absl::Status CheckOnHost(Bytes bytes);

}  // namespace lutd::lane
