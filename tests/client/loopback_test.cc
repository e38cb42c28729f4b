// Where a token may go without TLS. These addresses are only text: nothing connects to them.
#include "client/grpc/loopback.h"

#include <gtest/gtest.h>

namespace lutd::client {
namespace {

TEST(Loopback, TakesEveryFormOfThisMachine) {
  for (const char* const address :
       {"127.0.0.1:7470", "127.8.9.10:1", "127.0.0.1", "localhost:7470", "LocalHost", "[::1]:7470",
        "[::1]", "[0:0:0:0:0:0:0:1]:1", "[::ffff:127.0.0.1]:1", "dns:localhost:1",
        "dns:///localhost:1", "dns:///[::1]:1", "ipv4:127.0.0.1:1", "ipv4:127.0.0.1:1,127.0.0.2:2",
        "ipv4:///127.0.0.1:1", "ipv6:[::1]:1,[::1]:2", "unix:lutd.sock", "unix:///run/lutd.sock",
        "unix-abstract:lutd"}) {
    EXPECT_TRUE(IsLocalAddress(address)) << address;
  }
}

TEST(Loopback, RefusesAllThatMayLeadElsewhere) {
  for (const char* const address : {"",
                                    "gpu1:7470",
                                    "192.0.2.1:1",
                                    "0.0.0.0:1",
                                    "[::]:1",
                                    "[2001:db8::1]:1",
                                    "128.0.0.1:1",
                                    "[::ffff:192.0.2.1]:1",
                                    "[::1:1",
                                    "[localhost:1",
                                    "localhost.example:1",
                                    "localhostile:1",
                                    "a.localhost.example:1",
                                    "127.0.0.1.example:1",
                                    "127.example:1",
                                    "localhost:1@gpu1:2",
                                    "gpu1#localhost:1",
                                    "localhost:1,gpu1:1",
                                    "127.0.0.1:1,127.0.0.1:2",
                                    "dns:gpu1:1",
                                    "dns:///gpu1:1",
                                    "dns://192.0.2.1/localhost:1",
                                    "dns://localhost/gpu1:1",
                                    "ipv4:",
                                    "ipv4:127.0.0.1:1,192.0.2.1:1",
                                    "ipv4:192.0.2.1:1,127.0.0.1:1",
                                    "ipv6:[::1]:1,[2001:db8::1]:1",
                                    "xds:///localhost:1",
                                    "unix.example:1",
                                    "vsock:2:1"}) {
    EXPECT_FALSE(IsLocalAddress(address)) << address;
  }
}

}  // namespace
}  // namespace lutd::client
