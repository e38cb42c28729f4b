#include "server/rpc/address.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <memory>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/quote.h"
#include "lutd/detail/macros.h"

namespace lutd {
namespace {

constexpr std::string_view kUnixScheme = "unix:";

absl::Status CannotListen(const Address& address, const std::string& reason) {
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", Quote(address.ToString()), ": ", reason));
}

absl::Status CannotListen(const Address& address, int error) {
  return CannotListen(address, std::generic_category().message(error));
}

using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<Resolved> Resolve(const Address& address) {
  const std::string host = address.host.starts_with('[')
                               ? address.host.substr(1, address.host.size() - 2)
                               : address.host;
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (error != 0) return CannotListen(address, gai_strerror(error));
  return Resolved(first, &freeaddrinfo);
}

bool IsLoopback(const sockaddr* address) {
  if (address->sa_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  const uint32_t ip = ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  return ip >> 24 == IN_LOOPBACKNET;
}

// Returns 0, or why the address cannot be bound.
int TryToBind(const addrinfo& entry) {
  const FileDescriptor probe(socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const bool bound = probe.get() >= 0 &&
                     setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                     bind(probe.get(), entry.ai_addr, entry.ai_addrlen) == 0;
  return bound ? 0 : errno;
}

absl::StatusOr<FileDescriptor> ClaimPort(const Address& address) {
  LUTD_ASSIGN_OR_RETURN(const Resolved resolved, Resolve(address));
  int best = -1;  // A name may include an address of a family that this machine lacks.
  for (const addrinfo* entry = resolved.get(); entry != nullptr; entry = entry->ai_next) {
    const int error = TryToBind(*entry);
    if (error == EADDRINUSE) return CannotListen(address, error);
    if (best != 0) best = error;
  }
  if (best != 0) return CannotListen(address, best);
  return FileDescriptor();
}

absl::StatusOr<FileDescriptor> ClaimPath(const Address& address) {
  std::error_code ignored;
  const auto file = std::filesystem::status(address.path, ignored);
  if (exists(file) && !is_socket(file)) return CannotListen(address, "the file is not a socket");

  FileDescriptor lock(
      open((address.path + ".lock").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (lock.get() < 0) return CannotListen(address, errno);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return CannotListen(address, errno == EWOULDBLOCK ? EADDRINUSE : errno);
  }

  // No daemon has the socket. It is a leftover, unless some other program answers there.
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  address.path.copy(name.sun_path, sizeof name.sun_path - 1);
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 ||
      (errno != ENOENT && errno != ECONNREFUSED)) {
    return CannotListen(address, EADDRINUSE);
  }
  return lock;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const auto invalid = [&](const auto&... reason) {
    return Invalid(Quote(text), " is not an address: ", reason...);
  };
  if (text.starts_with(kUnixScheme)) {
    std::string_view path = text.substr(kUnixScheme.size());
    if (path.starts_with("///")) path.remove_prefix(2);  // gRPC's other spelling.
    constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;
    if (path.empty() || path.size() > kMaxPathBytes) {
      return invalid("a socket's path takes 1 to ", kMaxPathBytes, " bytes");
    }
    if (path.starts_with("//") || path.find_first_of("%?#") != std::string_view::npos) {
      return invalid("gRPC would read a leading // or any of % ? # as part of a URI");
    }
    return Address{.path = std::string(path)};
  }

  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos) return invalid("use HOST:PORT or unix:PATH");
  Address address{.host = std::string(text.substr(0, colon))};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (!bracketed && address.host.find_first_of("[:]") != std::string::npos) {
    return invalid("use HOST:PORT, with an IPv6 host in brackets, or unix:PATH");
  }
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), address.port);
  if (error != std::errc{} || end != port.end()) return invalid("a port is 0 to 65535");
  return address;
}

std::string Address::ToString() const {
  return is_unix() ? std::string(kUnixScheme) + path : absl::StrCat(host, ":", port);
}

absl::StatusOr<bool> IsLocal(const Address& address) {
  if (address.is_unix()) return true;
  LUTD_ASSIGN_OR_RETURN(const Resolved resolved, Resolve(address));
  for (const addrinfo* entry = resolved.get(); entry != nullptr; entry = entry->ai_next) {
    if (!IsLoopback(entry->ai_addr)) return false;
  }
  return true;
}

absl::StatusOr<FileDescriptor> Claim(const Address& address) {
  return address.is_unix() ? ClaimPath(address) : ClaimPort(address);
}

}  // namespace lutd
