// Copying to memory that the GPU reads next.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace lutd {

// Writes past the CPU's caches, from which the GPU would have to pull each line. `to` is aligned to
// 16 bytes.
inline void StreamCopy(std::span<const std::byte> from, std::byte* to) {
  size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= from.size(); done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[done])));
  }
  _mm_sfence();  // A release alone does not order these stores.
#endif
  // Not std::ranges::copy, which in GCC 12 and 13 goes a byte at a time.
  std::copy_n(from.data() + done, from.size() - done, to + done);
}

}  // namespace lutd
