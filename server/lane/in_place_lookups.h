// Turns a lane's request into lookups that read and write the client's shared memory directly.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "proto/lane/messages.h"
#include "server/engine/dispatch/request.h"
#include "server/lane/buffers.h"

namespace lutd::lane::server {

// The lookups touch only this client's buffers, whatever it sends or writes later. Those buffers
// stay mapped until Clear, even if the client releases them.
class InPlaceLookups {
 public:
  // Both must outlive it. `own` is the lane's own segment, or null if it has none.
  InPlaceLookups(const engine::Segment* own, const Buffers& buffers)
      : own_(own), buffers_(buffers) {}

  absl::Status Prepare(Lookups&& request);
  std::span<const engine::LookupSpec> specs() const { return specs_; }
  void Clear();

 private:
  absl::StatusOr<engine::Segment> Resolve(BufferAddress place, uint64_t size_bytes);
  absl::StatusOr<Bytes> CopyOffsets(const engine::Segment& offsets);

  const engine::Segment* const own_;
  const Buffers& buffers_;
  std::vector<engine::LookupSpec> specs_;
  std::vector<Buffers::Held> held_;
  uint64_t last_held_ = kOwnSegment;
  std::vector<std::vector<std::byte>> offsets_;
  uint64_t offsets_bytes_ = 0;
};

}  // namespace lutd::lane::server
