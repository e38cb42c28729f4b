// From a request on a lane to lookups in place.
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

// Whatever the client says or does later, the lookups reach only its own buffers, and those stay
// until Clear.
class PlacedLookups {
 public:
  // Both must outlive it. A lane may have no segment of its own.
  PlacedLookups(const engine::Segment* own, const Buffers& buffers)
      : own_(own), buffers_(buffers) {}

  absl::Status Take(Lookups&& request);
  std::span<const engine::LookupSpec> specs() const { return specs_; }
  void Clear();

 private:
  absl::StatusOr<engine::Segment> Reach(Place place, uint64_t size_bytes);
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
