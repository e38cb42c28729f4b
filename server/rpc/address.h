// The addresses that the daemon listens on, and making sure that it alone does.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace lutd {

struct Address {
  // From `HOST:PORT`, with an IPv6 host in brackets, or `unix:PATH`.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool is_unix() const { return !path.empty(); }
  std::string ToString() const;

  std::string path = {};
  std::string host = {};
  uint16_t port = 0;
};

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&&) = delete;
  ~FileDescriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// Whether only this machine can reach the address.
absl::StatusOr<bool> IsLocal(const Address& address);

// Fails if another program has the address. Left to itself, gRPC would replace that program's Unix
// socket, and would settle for some of a host name's addresses. For a Unix socket, the descriptor
// holds a lock on PATH.lock, which keeps other daemons away for as long as it is open.
absl::StatusOr<FileDescriptor> Claim(const Address& address);

}  // namespace lutd
