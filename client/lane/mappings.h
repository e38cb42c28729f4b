// Maps the daemon's memory into this process, and finds which buffer a pointer lies in.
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

namespace lutd::lane::client {

using Mapping = std::shared_ptr<std::byte>;

// Counts the forks that led to this process. What was made under another count is an ancestor's,
// and this process must not use it, shut it or release it.
uint64_t Forks();

absl::StatusOr<Mapping> MapHostMemory(int fd, uint64_t size_bytes);
// Loads the NVIDIA driver, which the client does not link.
absl::StatusOr<Mapping> MapDeviceMemory(int fd, uint64_t size_bytes, const std::string& gpu_uuid);

// The part of a shared buffer from some address to its end.
struct BufferRegion {
  uint64_t session;  // The serial number of the session that owns the buffer.
  BufferAddress address;
  bool is_on_device;
  uint64_t bytes_to_end;  // Without the padding that the daemon added.
};

// Lets Locate find the mapping until the returned one is destroyed, and then calls `on_free`. In
// the child of a fork, a mapping of host memory is a private copy, and Locate does not find it.
Mapping Register(Mapping mapping, uint64_t mapped_bytes, const BufferRegion& start,
                 std::function<void()> on_free);

// Returns the region that starts at the first byte, if that lies in a buffer of any client.
std::optional<BufferRegion> Locate(Bytes bytes);

// Refuses bytes that lie in a device buffer. Call it before the CPU reads or writes a user's bytes.
absl::Status CheckOnHost(Bytes bytes);

}  // namespace lutd::lane::client
