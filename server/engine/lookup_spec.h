// The one form in which the engine takes a lookup, from any front end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "common/lookup_checks.h"
#include "common/rope.h"
#include "common/sizes.h"
#include "kernels/resident/job.h"
#include "lutd/lookup.h"

namespace lutd::engine {

enum class Memory : uint8_t {
  kMapped,    // Host memory that the kernel can reach.
  kDevice,    // The GPU's own memory.
  kPageable,  // Ordinary host memory, which the kernel cannot reach.
};

// The kernel reads and writes whole vectors, so a buffer in mapped or device memory must start on a
// multiple of this size, and be padded to one.
inline constexpr uint64_t kBufferAlignmentBytes = resident::kVectorBytes;

constexpr uint64_t PaddedSize(uint64_t size_bytes) {
  return RoundUp(size_bytes, kBufferAlignmentBytes);
}

// Inputs in pageable memory may lie in many pieces, as they come from the network. The engine
// copies them once, and returns the result in memory of its own. In other memory the lookup runs
// *in place*: each input is one piece, nothing is copied, and the limits on messages do not apply.
struct LookupSpec {
  using Pieces = absl::InlinedVector<Bytes, 2>;

  // Each input starts as the one piece that its view in `lookup` shows.
  explicit LookupSpec(LookupRequest lookup, Memory where = Memory::kPageable,
                      std::span<std::byte> out = {})
      : request(std::move(lookup)), input{InputOf(request).bytes}, memory(where), output(out) {
    if (const TensorView* const view = WeightsOf(request)) weights = {view->bytes};
  }

  // Gives the options and the shapes. Of its views' bytes the engine reads only a pool's offsets,
  // which are always in host memory.
  LookupRequest request;
  Pieces input;  // The indices or the points.
  Pieces weights;
  Memory memory;  // `kDevice` only if the inputs and the output all are.
  // For a lookup in place. Consecutive lookups with the same output fill it one after another.
  std::span<std::byte> output;
  bool is_output_in_host = memory == Memory::kPageable;  // Lets the host write a tiny result.
  uint64_t first_position = 0;  // What an error gives as the position of the first index or point.
  bool is_counted = true;       // In its table's Usage. The engine's own lookups are not.
};

}  // namespace lutd::engine
