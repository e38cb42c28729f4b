// What the tests of Pool and Interp share.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <limits>
#include <vector>

#include "tests/library/library_test.cuh"

namespace lutd::testing {

// A launcher tries several kernels in turn on a large batch. So many calls reach them all.
inline constexpr int kCallsForAllKernels = 8;

inline constexpr size_t kLargeBatch = (1 << 21) + 77;
inline int CallsFor(size_t count) {
  return count < detail::kMinTunedLookups ? 1 : kCallsForAllKernels;
}

// In [0, 1), and exact in a float.
inline double Fraction(uint32_t seed) { return (Hash(seed) >> 8) * 0x1p-24; }

// The most by which rounding to the type moves a number, relative to its size.
template <class Number>
inline constexpr double kRounding = std::numeric_limits<Number>::epsilon() / 2;
template <>
inline constexpr double kRounding<__half> = 0x1p-11;
template <>
inline constexpr double kRounding<__nv_bfloat16> = 0x1p-8;

// Owns arrays in device memory. Each starts `skip` numbers into its allocation and ends with it, so
// that memcheck sees an overrun.
class Arrays {
 public:
  explicit Arrays(size_t skip = 0) : skip_(skip) {}

  template <class Number, class Value>
  Number* Upload(const std::vector<Value>& values) {
    std::vector<Number> numbers(values.size());
    for (size_t i = 0; i < values.size(); ++i) numbers[i] = static_cast<Number>(values[i]);
    auto* const array = Allocate<Number>(values.size());
    ThrowIfError(
        cudaMemcpy(array, numbers.data(), values.size() * sizeof(Number), cudaMemcpyDefault));
    ThrowIfError(cudaDeviceSynchronize());
    return array;
  }

  template <class Number>
  Number* Allocate(size_t size) {
    buffers_.push_back(detail::AllocateBuffer((skip_ + size) * sizeof(Number)));
    return reinterpret_cast<Number*>(buffers_.back().get()) + skip_;
  }

 private:
  size_t skip_;
  std::vector<detail::DeviceBuffer> buffers_;
};

// What `call` writes to `out`. It is called so many times, and must write the same bits each time.
template <class Number>
std::vector<Number> ResultOf(Number* out, size_t size, const std::function<void()>& call,
                             int calls = 1) {
  std::vector<Number> first(size);
  std::vector<Number> later(calls > 1 ? size : 0);
  const size_t size_bytes = size * sizeof(Number);
  for (int i = 0; i < calls; ++i) {
    ThrowIfError(cudaMemset(out, 0x7b, size_bytes));  // Far from any result, in every type.
    ThrowIfError(cudaDeviceSynchronize());
    call();
    ThrowIfError(cudaDeviceSynchronize());
    ThrowIfError(cudaMemcpy((i == 0 ? first : later).data(), out, size_bytes, cudaMemcpyDefault));
    if (i == 0) continue;
    EXPECT_EQ(std::memcmp(first.data(), later.data(), size_bytes), 0) << "call " << i;
  }
  return first;
}

// What `call` starts on a stream, captured.
class Graph {
 public:
  explicit Graph(const std::function<void(cudaStream_t)>& call) {
    ThrowIfError(detail::CreateStream(stream_));
    ThrowIfError(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
    call(stream_.get());
    ThrowIfError(cudaStreamEndCapture(stream_.get(), &graph_));
    ThrowIfError(cudaGraphInstantiate(&runnable_, graph_));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(runnable_);
    cudaGraphDestroy(graph_);
  }

  void Replay() const { ThrowIfError(cudaGraphLaunch(runnable_, stream_.get())); }

 private:
  detail::Stream stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t runnable_ = nullptr;
};

// For a death test, since a kernel that fails ends its context. Exits with 1 if one of `call` does.
[[noreturn]] inline void ExitAfter(const std::function<void()>& call) {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Death tests see only standard error.
  call();
  const cudaError_t error = cudaDeviceSynchronize();
  std::puts(cudaGetErrorName(error));
  std::fflush(stdout);
  std::_Exit(error == cudaSuccess ? 0 : 1);
}

}  // namespace lutd::testing
