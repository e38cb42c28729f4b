#include "tests/gpu/device_test.h"

#include <cstdlib>
#include <iostream>

#include "kernels/backend/cuda/cuda_backend.h"
#include "kernels/backend/host/host_backend.h"
#include "tests/support/model.h"
#include "tests/support/reference.h"

namespace lutd::test {

std::unique_ptr<backend::Backend> DeviceTest::NewBackend(std::string& why_not,
                                                         bool simulates_watchdog) {
  server_.reset();
  engine_.reset();
  const DeviceKind& kind = GetParam();
  if (!kind.is_gpu) return backend::MakeHostBackend({});
  return backend::MakeCudaBackend(
      {0, kind.max_cluster_size, kind.max_shared_bytes, simulates_watchdog}, why_not);
}

void DeviceTest::Restart(const engine::EngineOptions& options, bool simulates_watchdog) {
  std::string why_not;
  std::unique_ptr<backend::Backend> backend = NewBackend(why_not, simulates_watchdog);
  if (!backend) GTEST_SKIP() << why_not;
  backend_ = backend.get();
  engine_ = StartEngine(std::move(backend), options, store::MakeMemoryStore(retention_));
  address_.port = 0;
  Serve();
  client_ = std::make_unique<Client>(NewClient());
}

void DeviceTest::Serve() {
  std::vector<rpc::Port> ports;
  address_ = ports.emplace_back(Must(rpc::Port::Open(address_))).address();
  ports.push_back(Must(rpc::Port::Open(local_address_)));
  server_ = Must(rpc::Server::Start(*engine_, std::move(ports)));
}

void DeviceTest::Put(Tensor table, Grid grid) {
  table_ = std::move(table);
  grid_ = std::move(grid);
  Must(client_->Update({PutChange{
      .name = "t", .table = table_.view(), .grid = grid_, .drop_grid = grid_.axes.empty()}}));
}

void DeviceTest::ExpectGather(const Tensor& indices, GatherMode mode) {
  ExpectGathered(client_->Gather("t", indices.view(), mode), indices, mode);
}

void DeviceTest::ExpectGathered(const absl::StatusOr<Tensor>& rows, const Tensor& indices,
                                GatherMode mode) const {
  SCOPED_TRACE(testing::Message() << "table " << ToString(table_.spec) << ", indices "
                                  << ToString(indices.spec) << ", mode " << static_cast<int>(mode));
  const Expected expected = ReferenceGather(table_, indices, mode);
  if (expected.first_bad) {
    EXPECT_TRUE(
        Fails(rows, kOutOfRange, "at position " + std::to_string(*expected.first_bad) + " "));
  } else {
    ASSERT_TRUE(rows.ok()) << rows.status();
    EXPECT_TRUE(Same(*rows, expected.rows));
  }
}

TEST_P(DeviceTest, HasTheShapeAskedFor) {
  const DaemonStatus status = Must(client_->Status());
  std::cout << status.device << ": " << status.sms << " SMs, " << status.on_chip_bytes_per_sm
            << " bytes each, clusters of up to " << (1 << (chip().blocks.size() - 1)) << '\n';
  EXPECT_EQ(status.backend, GetParam().is_gpu ? "cuda" : "host");
  EXPECT_LT(status.on_chip_bytes_per_sm, GetParam().max_shared_bytes);
  EXPECT_LE(1U << (chip().blocks.size() - 1), GetParam().max_cluster_size);
  if (GetParam().is_gpu && std::getenv("CUDA_FORCE_PTX_JIT") != nullptr) {
    EXPECT_NE(status.device.find("compute_75"), std::string::npos);
  }
}

TEST_P(DeviceTest, MatchesTheModel) {
  std::string why_not;
  RunModelTest(NewBackend(why_not), GTEST_FLAG_GET(random_seed), GetParam().is_gpu ? 1000 : 200);
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest, testing::ValuesIn(kDeviceKinds),
                         testing::PrintToStringParamName());

}  // namespace lutd::test
