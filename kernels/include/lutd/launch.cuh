// Running kernels that read tables.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/launch/kernel_limits.h"
#include "lutd/detail/launch/launch_config.h"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/detail/launch/user_kernels.cuh"
#include "lutd/device_keys.h"
#include "lutd/device_keys_ref.cuh"
#include "lutd/device_table.h"
#include "lutd/device_table_ref.cuh"

namespace lutd {

struct ForEachOptions {
  cudaStream_t stream = nullptr;
  int threads = 0;          // In a block. By default, as many as the body's registers allow.
  size_t shared_bytes = 0;  // For the body's own `extern __shared__` array.
};

struct LaunchOptions {
  cudaStream_t stream = nullptr;
  dim3 grid = {0, 0, 0};    // By default, a block for each SM.
  dim3 block = {0, 0, 0};   // By default, as many threads as the kernel allows.
  size_t shared_bytes = 0;  // For the kernel's own `extern __shared__` array.
};

// Calls `body(i, refs...)` on the device for each `i` below `items`, with a loaded ref for each
// DeviceTable or DeviceKeys. One block runs on each SM. Returns at once, with their placements.
template <class Body, detail::Loadable... Tables>
std::array<PlacedTable, sizeof...(Tables)> ForEach(const ForEachOptions& options, size_t items,
                                                   const Body& body, const Tables&... tables) {
  const auto kernel_for = detail::ForEachKernelFor<Body, detail::RefOf<Tables>...>;
  // All forms of the kernel have the same shared memory, but not the same registers.
  auto limits = detail::KernelLimits::Of(kernel_for(detail::Locality::kSm));
  const auto plan = detail::PlanFor(limits.BudgetBeside(options.shared_bytes), tables...);
  if (items == 0) return plan.Report();

  const auto kernel = kernel_for(plan.locality());
  if (plan.locality() != detail::Locality::kSm) limits = detail::KernelLimits::Of(kernel);
  if (options.threads != 0) limits.CheckThreads(options.threads);
  const uint32_t threads = options.threads != 0 ? options.threads : limits.threads;
  const uint32_t cluster_log2 =
      plan.locality() == detail::Locality::kCluster ? detail::kPairLog2 : 0;
  const size_t wanted = detail::RoundUp<size_t>((items - 1) / threads + 1, 1U << cluster_log2);
  const uint32_t blocks = std::min<size_t>(wanted, limits.sms >> cluster_log2 << cluster_log2);
  detail::Start(kernel, {blocks, threads, cluster_log2, plan.end(), options.stream}, plan, items,
                body, tables...);
  return plan.Report();
}

template <class Body, detail::Loadable... Tables>
auto ForEach(size_t items, const Body& body, const Tables&... tables) {
  return ForEach(ForEachOptions{}, items, body, tables...);
}

// Launches a kernel of your own. Each DeviceTable or DeviceKeys among `args` arrives as its ref,
// which the kernel passes to Load. Returns at once, with their placements.
template <class... Params, class... Args>
auto Launch(const LaunchOptions& options, void (*kernel)(Params...), const Args&... args) {
  const detail::KernelLimits limits(kernel);
  // Only {0, 0, 0} means the default. A size that came out as 0 is {0, 1, 1}, and an error.
  const auto or_default = [](dim3 shape, uint32_t size) {
    return (shape.x | shape.y | shape.z) != 0 ? shape : dim3(size);
  };
  const dim3 grid = or_default(options.grid, limits.sms);
  const dim3 block = or_default(options.block, limits.threads);
  const int64_t threads = int64_t{block.x} * block.y * block.z;
  limits.CheckThreads(threads);
  detail::SharedBudget budget = limits.BudgetBeside(options.shared_bytes);
  budget.has_clusters = false;  // In a cluster, a user's block could end while its peer reads it.
  budget.blocks_per_sm = (uint64_t{grid.x} * grid.y * grid.z - 1) / limits.sms + 1;
  budget.block_threads = threads;
  const auto plan = detail::PlanFor(budget, args...);
  detail::Start(kernel, {grid, block, /*cluster_log2=*/0, plan.end(), options.stream}, plan,
                args...);
  return plan.Report();
}

template <class... Params, class... Args>
auto Launch(void (*kernel)(Params...), const Args&... args) {
  return Launch(LaunchOptions{}, kernel, args...);
}

}  // namespace lutd
