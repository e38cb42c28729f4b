// Turns a lane's request into lookups that read and write the client's shared memory directly.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/mutex.h"
#include "proto/lane/link.h"
#include "proto/lane/messages.h"
#include "server/engine/dispatch/request.h"
#include "server/engine/memory/segments.h"

namespace lutd::lane::server {

// The buffers that one client shares. Lasts while any of the client's lanes does. Thread-safe.
class Buffers {
 public:
  using Held = std::shared_ptr<const engine::Segment>;

  absl::Status Add(uint64_t number, const Held& segment) {
    const MutexLock lock(mutex_);
    if (segments_.try_emplace(number, segment).second) return absl::OkStatus();
    return Invalid("there is a buffer ", number, " already");
  }

  absl::StatusOr<Held> Find(uint64_t number) const {
    const MutexLock lock(mutex_);
    const auto found = segments_.find(number);
    if (found == segments_.end()) return Invalid("there is no buffer ", number);
    return found->second;
  }

  void Remove(uint64_t number) {
    Held freed_without_the_lock;
    const MutexLock lock(mutex_);
    if (auto entry = segments_.extract(number)) freed_without_the_lock = std::move(entry.mapped());
  }

 private:
  mutable Mutex mutex_;
  std::map<uint64_t, Held> segments_ ABSL_GUARDED_BY(mutex_);
};

static_assert(kAlignmentBytes == engine::kBufferAlignmentBytes);

// The lookups touch only this client's buffers, whatever it sends or writes later. Those buffers
// stay mapped until Clear, even if the client releases them.
class InPlaceLookups {
 public:
  // Both must outlive it. `own` is the lane's own segment, or null if it has none.
  InPlaceLookups(const engine::Segment* own, const Buffers& buffers)
      : own_(own), buffers_(buffers) {}

  absl::Status Prepare(Lookups&& request) {
    LUTD_RETURN_IF_ERROR(CheckLookupCount(request.lookups.size()));
    LUTD_ASSIGN_OR_RETURN(const engine::Segment output,
                          Resolve(request.output, request.output_bytes));
    std::span<const BufferAddress> places = request.inputs;
    for (LookupRequest& lookup : request.lookups) {
      engine::Memory memory = output.memory;
      const auto place = [&](TensorView& tensor) -> absl::Status {
        if (places.empty()) return Invalid("a tensor has no place");
        LUTD_ASSIGN_OR_RETURN(const engine::Segment input,
                              Resolve(places.front(), tensor.spec.size_bytes()));
        places = places.subspan(1);
        tensor.bytes = input.bytes;
        if (&tensor == OffsetsOf(lookup)) {
          LUTD_ASSIGN_OR_RETURN(tensor.bytes, CopyOffsets(input));
        } else if (input.memory != engine::Memory::kDevice) {
          memory = engine::Memory::kMapped;
        }
        return absl::OkStatus();
      };
      LUTD_RETURN_IF_ERROR(AboutTable(TableOf(lookup), ForEachTensor(lookup, place)));
      engine::LookupSpec& spec = specs_.emplace_back(std::move(lookup), memory, output.bytes);
      spec.is_output_in_host = output.memory == engine::Memory::kMapped;
      spec.first_position = request.first_position;
    }
    return absl::OkStatus();
  }

  std::span<const engine::LookupSpec> specs() const { return specs_; }

  void Clear() {
    specs_.clear();
    held_.clear();
    last_held_ = kOwnSegment;
    offsets_.clear();
    offsets_bytes_ = 0;
  }

 private:
  // Returns the bytes at a place, after checking that they lie inside its buffer. A buffer is whole
  // pages, so an aligned range that fits also does with its padding.
  absl::StatusOr<engine::Segment> Resolve(BufferAddress place, uint64_t size_bytes) {
    if (place.buffer != kOwnSegment && place.buffer != last_held_) {
      LUTD_ASSIGN_OR_RETURN(Buffers::Held held, buffers_.Find(place.buffer));
      held_.push_back(std::move(held));
      last_held_ = place.buffer;
    }
    const engine::Segment* const whole = place.buffer == kOwnSegment ? own_ : held_.back().get();
    if (whole == nullptr) return Invalid("the lane has no segment");
    // The segment starts with the area through which requests arrive. Results written there could
    // form the next request, and so keep the lane looping without its client.
    if (whole == own_ && place.offset < sizeof(MessageArea)) {
      return Invalid("the place is in the message area");
    }
    if (SaturatingAdd(place.offset, size_bytes) > whole->bytes.size()) {
      return Invalid(size_bytes, " bytes at ", place.offset, " do not fit a buffer of ",
                     whole->bytes.size());
    }
    return engine::Segment{whole->bytes.subspan(place.offset, size_bytes), whole->memory};
  }

  // Copies a pool's offsets, so that the client cannot change them after they are checked. The
  // copies may be as large as the lane's segment, which counts against --max-shared-bytes.
  absl::StatusOr<Bytes> CopyOffsets(const engine::Segment& offsets) {
    if (offsets.memory == engine::Memory::kDevice) return Invalid("offsets must be in host memory");
    offsets_bytes_ += offsets.bytes.size();
    LUTD_RETURN_IF_ERROR(CheckLimit("the size of the request's offsets", offsets_bytes_,
                                    own_ == nullptr ? 0 : own_->bytes.size()));
    return offsets_.emplace_back(offsets.bytes.begin(), offsets.bytes.end());
  }

  const engine::Segment* const own_;
  const Buffers& buffers_;
  std::vector<engine::LookupSpec> specs_;
  std::vector<Buffers::Held> held_;
  uint64_t last_held_ = kOwnSegment;
  std::vector<std::vector<std::byte>> offsets_;
  uint64_t offsets_bytes_ = 0;
};

}  // namespace lutd::lane::server
