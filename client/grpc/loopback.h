// Whether an address stays on this machine, so that a token may go there without TLS.
#pragma once

#include <string_view>

namespace lutd::client {

// True for a Unix socket, and if each of the address's hosts is a loopback IP or `localhost`. It
// resolves no names: one may stand for another machine by the time that gRPC connects.
bool IsLocalAddress(std::string_view address);

}  // namespace lutd::client
