#include "client/grpc/loopback.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/loopback.h"

namespace lutd::client {
namespace {

// Takes HOST or HOST:PORT, with an IPv6 host in brackets.
bool IsLocalEndpoint(absl::string_view endpoint) {
  const size_t colon = endpoint.find_last_not_of("0123456789");
  const bool has_port = colon != absl::string_view::npos && endpoint[colon] == ':';
  absl::string_view host = has_port ? endpoint.substr(0, colon) : endpoint;
  if (absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]")) {
    in6_addr ip{};
    return inet_pton(AF_INET6, std::string(host).c_str(), &ip) == 1 && IsLoopback(ip);
  }
  if (absl::StartsWith(endpoint, "[")) return false;
  in_addr ip{};
  if (inet_pton(AF_INET, std::string(host).c_str(), &ip) != 1) {
    return absl::EqualsIgnoreCase(host, "localhost");
  }
  return IsLoopback(ip);
}

}  // namespace

bool IsLocalAddress(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  absl::string_view rest(address.data(), address.size());
  const bool is_list = absl::ConsumePrefix(&rest, "ipv4:") || absl::ConsumePrefix(&rest, "ipv6:");
  // That leaves the slashes of dns://SERVER/HOST in place, whose server may answer anything.
  if (is_list || absl::ConsumePrefix(&rest, "dns:")) absl::ConsumePrefix(&rest, "///");
  if (!is_list) return IsLocalEndpoint(rest);
  const std::vector<absl::string_view> endpoints = absl::StrSplit(rest, ',', absl::SkipEmpty());
  return !endpoints.empty() && std::ranges::all_of(endpoints, IsLocalEndpoint);
}

}  // namespace lutd::client
