// Follows a daemon's table into a DeviceTable of its own, and runs a kernel on each new version.
// A real program would watch on a thread of its own, and take the new table between two launches.
//
//   lutd-follow ADDR TABLE
#include <array>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "lutd/client.h"
#include "lutd/kernels.cuh"

namespace {

// Stands for the program's own kernels.
float SumOf(const lutd::DeviceTable<float>& table) {
  lutd::DeviceTable sum(std::array{0.0F});
  const auto add = [out = sum.data()] __device__(size_t i, auto rows) { atomicAdd(out, rows[i]); };
  lutd::ForEach(table.size(), add, table);
  float result = 0;
  const cudaError_t error = cudaMemcpy(&result, sum.data(), sizeof result, cudaMemcpyDefault);
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
  return result;
}

absl::Status Follow(const lutd::Client& client, const std::string& name) {
  lutd::DeviceTable<float> table;
  absl::Status failure;
  const absl::Status status = client.Watch({name}, [&](const lutd::WatchEvent& event) {
    if (event.changed.empty()) return true;
    // The table may have changed again since the event. If so, another event follows.
    const absl::StatusOr<lutd::StoredTable> stored = client.Get(name);
    if (absl::IsNotFound(stored.status())) return true;  // The last version goes on serving.
    failure = stored.status();
    if (!stored.ok()) return false;
    if (stored->tensor.spec.dtype != lutd::DType::kFloat32) {
      std::fprintf(stderr, "passing over %s\n", ToString(stored->tensor.spec).c_str());
      return true;
    }
    table = lutd::DeviceTable(stored->tensor.values<float>());
    std::printf("generation %lu: the sum is %g\n", stored->info.generation, SumOf(table));
    return std::fflush(stdout) == 0;
  });
  return status.ok() ? failure : status;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: lutd-follow ADDR TABLE\n", stderr);
    return 2;
  }
  const absl::Status status =
      Follow(lutd::Client(argv[1], {.retry_for = std::chrono::hours(1)}), argv[2]);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
