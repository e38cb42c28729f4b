// The fixture of the suite that every back end must pass: a server on loopback, and its client.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <memory>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "kernels/backend/backend.h"
#include "lutd/client.h"
#include "lutd/detail/gather/exchange.h"
#include "server/engine/engine.h"
#include "server/rpc/server.h"
#include "tests/support/assertions.h"
#include "tests/support/engine_calls.h"
#include "tests/support/random.h"
#include "tests/support/scratch_folder.h"

namespace lutd::test {

// The longest tests divide their steps or their sizes by this.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
inline constexpr int kSanitizerSlowdown = 16;
#else
inline constexpr int kSanitizerSlowdown = 1;
#endif

struct DeviceKind {
  const char* name;
  bool is_gpu;
  uint32_t max_cluster_size;
  uint32_t max_shared_bytes;

  friend void PrintTo(const DeviceKind& kind, std::ostream* out) { *out << kind.name; }
};

// The last is the shape of an sm_75 card, and is meant to run under CUDA_FORCE_PTX_JIT=1.
inline constexpr std::array kDeviceKinds = {
    DeviceKind{"host", false, 16, UINT32_MAX}, DeviceKind{"gpu_auto", true, 16, UINT32_MAX},
    DeviceKind{"gpu_per_sm", true, 1, UINT32_MAX}, DeviceKind{"gpu_sm75", true, 1, 64 * kKiB}};

// Skips its tests for the GPU kinds where there is no GPU.
class DeviceTest : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override { Restart({}); }
  void Restart(const engine::EngineOptions& options, bool simulates_watchdog = false);
  // Starts a server on the engine, at the address of the last one.
  void Serve();

  // Stops the server, and returns a new back end of the test's kind, or null.
  std::unique_ptr<backend::Backend> NewBackend(std::string& why_not,
                                               bool simulates_watchdog = false);

  Client NewClient() const { return Client(address(), {.lanes = false}); }
  Client NewLocalClient() const { return Client(local_address_.ToString()); }
  std::string address() const { return address_.ToString(); }
  const backend::Chip& chip() const { return backend_->device().chip; }
  // The largest table that the chip holds whole, whatever the size of its rows.
  uint64_t largest_on_chip_bytes() const {
    const uint32_t kept_bytes = chip().blocks.size() > 1 ? detail::kExchangeExtraBytes : 0;
    return uint64_t{chip().table_bytes_per_block - kept_bytes} << (chip().blocks.size() - 1);
  }

  // Table sizes for one SM, a cluster and device memory, and the counter that each raises.
  std::vector<std::pair<uint64_t, uint64_t Counters::*>> Placements() const {
    const uint64_t capacity = chip().table_bytes_per_block;
    const bool has_clusters = chip().blocks.size() > 1;
    return {{capacity, &Counters::lookups_per_sm},
            {2 * capacity,
             has_clusters ? &Counters::lookups_cluster : &Counters::lookups_device_memory},
            {32 * capacity, &Counters::lookups_device_memory}};
  }

  // Under AddressSanitizer, a sweep of large jobs takes a third of its cases.
  bool SkipsCase() { return kSanitizerSlowdown > 1 && !random_.OneIn(3); }

  // Puts the table under the name "t".
  void Put(Tensor table, Grid grid = {});

  // Gathers from "t", and compares the rows or the error with the reference's.
  void ExpectGather(const Tensor& indices, GatherMode mode = GatherMode::kRaise);
  // The comparison alone, for rows that came another way.
  void ExpectGathered(const absl::StatusOr<Tensor>& rows, const Tensor& indices,
                      GatherMode mode = GatherMode::kRaise) const;

  store::Retention retention_{.versions = 1, .deleted = {}};  // For the next start.
  const ScratchFolder folder_;
  const rpc::Address local_address_{.path = folder_.path() / "lutd.sock"};
  Random random_{1};
  Tensor table_;
  Grid grid_;
  backend::Backend* backend_ = nullptr;
  std::unique_ptr<engine::Engine> engine_;
  std::unique_ptr<rpc::Server> server_;
  rpc::Address address_{.host = "127.0.0.1"};
  std::unique_ptr<Client> client_;
};

}  // namespace lutd::test
