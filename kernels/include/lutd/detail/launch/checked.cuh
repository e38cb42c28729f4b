// Runs a lookup, and brings back the position of its first bad index.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lutd/detail/arch/context.h"
#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/lookup/first_bad.h"
#include "lutd/detail/lookup/lookup.h"
#include "lutd/stream_options.h"

namespace lutd::detail {

// Both wait for the stream.
template <class T>
std::vector<T> Download(const T* from, size_t count, cudaStream_t stream) {
  const BesideCaptures beside_captures;
  std::vector<T> values(count);
  ThrowIfError(cudaMemcpyAsync(values.data(), from, count * sizeof(T), cudaMemcpyDefault, stream));
  ThrowIfError(cudaStreamSynchronize(stream));
  return values;
}
template <class T>
T Download(const T* from, cudaStream_t stream) {
  return Download(from, 1, stream).front();
}

// The words that no call is using. Allocating one would take longer than most lookups, so they are
// made many at a time, and kept for as long as their context. A new one counts as written.
class SpareWords {
 public:
  WordOrAssertion Take() {
    if (words_.empty()) MakeMore();
    const WordOrAssertion word = words_.back();
    words_.pop_back();
    return word;
  }
  void Give(WordOrAssertion word) { words_.push_back(word); }

 private:
  void MakeMore() {
    constexpr size_t kCount = 256;
    auto* const words =
        reinterpret_cast<uint64_t*>(AllocateBuffer(kCount * sizeof(uint64_t)).release());
    auto* const flags =
        reinterpret_cast<uint32_t*>(AllocatePinned(kCount * sizeof(uint32_t)).release());
    if (flags == nullptr) ThrowIfError(cudaErrorMemoryAllocation);
    for (size_t i = 0; i < kCount; ++i) {
      flags[i] = 1;
      Give({words + i, flags + i});
    }
  }

  std::vector<WordOrAssertion> words_;
};

// Calls `start` with the WordOrAssertion for its kernels. If the lookup `may_fail` and is to raise,
// waits, and returns what they report. Otherwise, or if they report nothing, returns `kNoBadIndex`.
uint64_t RunChecked(bool may_fail, const StreamOptions& options, const auto& start) {
  if (!may_fail || options.on_error == OnError::kAssert || IsCapturing(options.stream)) {
    start(WordOrAssertion{});
    return kNoBadIndex;
  }
  const BesideCaptures beside_captures;
  // After an exception a kernel may yet write it, so then it is not given back.
  const auto first_bad = PerContext<SpareWords>::With([](SpareWords& all) { return all.Take(); });
  if (*first_bad.is_written != 0) {
    ThrowIfError(cudaMemsetAsync(first_bad.word, 0xff, sizeof *first_bad.word, options.stream));
    *first_bad.is_written = 0;
  }
  start(first_bad);
  ThrowIfError(cudaStreamSynchronize(options.stream));
  const uint64_t report =
      *first_bad.is_written != 0 ? Download(first_bad.word, options.stream) : kNoBadIndex;
  PerContext<SpareWords>::With([&](SpareWords& all) { all.Give(first_bad); });
  return report;
}

}  // namespace lutd::detail
