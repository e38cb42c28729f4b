// Memory that a lookup reads or writes without a copy. `Client::Empty` makes it.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "lutd/tensor.h"

namespace lutd {

// A tensor that may be written, and whose data lives elsewhere.
struct TensorSpan {
  TensorSpec spec;
  std::span<std::byte> bytes;

  TensorView view() const { return {spec, bytes}; }

  // The data as `T`s, which the caller matches to `spec.dtype`.
  template <class T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

enum class Location : uint8_t { kHost, kDevice };

// Copies refer to the same memory. It lasts until the last of them is destroyed, even if the client
// or the daemon has ended before. Your kernels must be done with it by then.
//
// The child of a fork gets a private copy of a host buffer, and no access to a device buffer.
class Buffer : public TensorSpan {
 public:
  // Whether the daemon can reach the memory. If not, lookups copy to it and from it.
  bool is_shared() const { return sharing_process_ == getpid(); }

 private:
  friend class Client;

  Buffer(const TensorSpec& of, std::shared_ptr<std::byte> memory, bool is_shared)
      : TensorSpan{of, {memory.get(), of.size_bytes()}},
        memory_(std::move(memory)),
        sharing_process_(is_shared ? getpid() : 0) {}

  std::shared_ptr<std::byte> memory_;
  pid_t sharing_process_;
};

}  // namespace lutd
