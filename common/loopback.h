// Whether an IP address stays on this machine.
#pragma once

#include <netinet/in.h>

namespace lutd {

inline bool IsLoopback(const in_addr& ip) {
  return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// ::1, or an IPv4 loopback address in IPv6's form.
inline bool IsLoopback(const in6_addr& ip) {
  return IN6_IS_ADDR_LOOPBACK(&ip) ||
         (IN6_IS_ADDR_V4MAPPED(&ip) && IsLoopback(in_addr{ip.s6_addr32[3]}));
}

}  // namespace lutd
