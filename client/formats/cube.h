// What the reader and the writer of .cube files agree on.
#pragma once

#include <cstdint>

namespace lutd {

inline constexpr uint64_t kCubeChannels = 3;
inline constexpr uint64_t kMaxCube1dSize = 65536;
inline constexpr uint64_t kMaxCube3dSize = 256;

// Red changes fastest in a file, and slowest in a table. This leads from either order to the other.
constexpr uint64_t SwapRedAndBlue(uint64_t entry, uint64_t size) {
  return (entry % size * size + entry / size % size) * size + entry / size / size;
}

}  // namespace lutd
