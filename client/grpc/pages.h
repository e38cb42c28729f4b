// Lowers the cost of the page faults in a large new result, which can exceed that of filling it.
// The system may ignore either request, and neither changes a byte.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "common/sizes.h"

namespace lutd::client {

inline constexpr size_t kHugePageBytes = 2 * kMiB;

// Gives the advice for the pages of that size which lie wholly within `bytes`.
inline void AdvisePages(std::span<std::byte> bytes, size_t page_bytes, int advice) {
  void* start = bytes.data();
  size_t size_bytes = bytes.size();
  if (std::align(page_bytes, page_bytes, start, size_bytes) != nullptr) {
    madvise(start, size_bytes / page_bytes * page_bytes, advice);
  }
}

inline void AskForHugePages(std::span<std::byte> bytes) {
  AdvisePages(bytes, kHugePageBytes, MADV_HUGEPAGE);
}

// Takes the faults of a first write now, on this thread, and in one system call.
inline void Prefault(std::span<std::byte> bytes) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which glibc has only from 2.35 on.
  AdvisePages(bytes, getpagesize(), kPopulateWrite);
}

}  // namespace lutd::client
