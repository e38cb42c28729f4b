// The gRPC server's own start and stop.
#include "tests/client/local_daemon.h"

namespace lutd::test {
namespace {

// The stop races with the server's first thread, which is asking gRPC for a call.
TEST(Server, StopsRightAfterItsStart) {
  LocalDaemon daemon;
  for (int i = 0; i < 100; ++i) daemon.Start();
  EXPECT_EQ(Must(Client(daemon.address()).Status()).backend, "host");
}

}  // namespace
}  // namespace lutd::test
