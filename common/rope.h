// Bytes that lie in pieces, as they come from the network.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace lutd {

using Bytes = std::span<const std::byte>;
using Rope = std::span<const Bytes>;

inline bool Overlap(Bytes a, Bytes b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

inline uint64_t LengthOf(Rope rope) {
  uint64_t size_bytes = 0;
  for (const Bytes piece : rope) size_bytes += piece.size();
  return size_bytes;
}

// Copies the pieces to `to`, one after another, and returns the end of the copy.
inline std::byte* Flatten(Rope rope, std::byte* to) {
  for (const Bytes piece : rope) to = std::copy_n(piece.data(), piece.size(), to);
  return to;
}

}  // namespace lutd
