// What the reader and the writer of .cube files agree on.
#pragma once

#include <cstdint>

namespace lutd::formats {

inline constexpr uint64_t kCubeChannels = 3;
inline constexpr uint64_t kMaxCube1dSize = 65536;
inline constexpr uint64_t kMaxCube3dSize = 256;

// Converts an entry's index between a file's order, where red changes fastest, and a table's, where
// it changes slowest. It works in both directions.
constexpr uint64_t SwapRedAndBlue(uint64_t entry, uint64_t size) {
  return (entry % size * size + entry / size % size) * size + entry / size / size;
}

}  // namespace lutd::formats
