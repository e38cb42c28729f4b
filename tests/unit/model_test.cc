#include "tests/support/model.h"

#include <gtest/gtest.h>

#include "kernels/backend/host/host_backend.h"
#include "kernels/resident/serve_loop.h"

namespace lutd::test {
namespace {

// --gtest_random_seed=N tries other steps.
void RunOn(uint32_t blocks, uint32_t max_cluster_size, uint32_t table_bytes = 4 * kKiB) {
  const backend::HostOptions tiny{blocks, max_cluster_size,
                                  uint32_t{sizeof(resident::BlockState)} + table_bytes};
  RunModelTest(backend::MakeHostBackend(tiny), GTEST_FLAG_GET(random_seed) + blocks, /*steps=*/600);
}

TEST(Model, OneBlock) { RunOn(1, 1); }
TEST(Model, NoClusters) { RunOn(7, 1); }
TEST(Model, ClustersThatLeaveBlocksUnused) { RunOn(11, 4); }
TEST(Model, SeveralLargeClusters) { RunOn(34, 16); }
TEST(Model, ClustersWithAnExchange) { RunOn(17, 8, detail::kExchangeExtraBytes + 4 * kKiB); }

TEST(Model, FaultsOfTheDeviceAndTheStore) {
  const backend::HostOptions tiny{8, 4, uint32_t{sizeof(resident::BlockState)} + 4 * kKiB};
  RunModelTestWithFaults(tiny, GTEST_FLAG_GET(random_seed), /*steps=*/200, /*restarts=*/12);
}

}  // namespace
}  // namespace lutd::test
