// Running kernels that read tables.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "lutd/detail/arguments.cuh"
#include "lutd/detail/for_each_kernel.cuh"
#include "lutd/detail/kernel_limits.h"
#include "lutd/detail/launch_config.h"
#include "lutd/detail/launch_plan.h"
#include "lutd/device_table.h"
#include "lutd/device_table_ref.cuh"

namespace lutd {

struct ForEachOptions {
  cudaStream_t stream = nullptr;
  uint32_t threads = 0;       // In a block. By default, as many as the body's registers allow.
  uint32_t shared_bytes = 0;  // For the body's own `extern __shared__` array.
};

struct LaunchOptions {
  cudaStream_t stream = nullptr;
  std::optional<dim3> grid = std::nullopt;   // By default, a block for each SM.
  std::optional<dim3> block = std::nullopt;  // By default, as many threads as the kernel allows.
  uint32_t shared_bytes = 0;                 // For the kernel's own `extern __shared__` array.
};

// Calls `body(i, refs...)` on the device for each `i` below `items`, with a loaded DeviceTableRef
// for each table. One block runs on each SM. Returns at once, with the tables' placements.
template <class Body, class... Rows>
std::array<PlacedTable, sizeof...(Rows)> ForEach(const ForEachOptions& options, size_t items,
                                                 const Body& body,
                                                 const DeviceTable<Rows>&... tables) {
  const auto kernel_for = detail::ForEachKernelFor<Body, Rows...>;
  // All forms of the kernel have the same shared memory, but not the same registers.
  detail::KernelLimits limits(kernel_for(detail::Reach::kSm));
  const auto plan = detail::PlanFor(limits.RoomBeside(options.shared_bytes), tables...);
  if (items == 0) return plan.Report();

  const auto kernel = kernel_for(plan.reach());
  if (plan.reach() != detail::Reach::kSm) limits = detail::KernelLimits(kernel);
  const uint32_t threads = options.threads != 0 ? options.threads : limits.threads;
  limits.CheckThreads(threads);
  const uint32_t cluster_log2 = plan.reach() == detail::Reach::kCluster ? detail::kPairLog2 : 0;
  const size_t wanted = RoundUp<size_t>((items - 1) / threads + 1, 1U << cluster_log2);
  const uint32_t blocks = std::min<size_t>(wanted, limits.sms >> cluster_log2 << cluster_log2);
  detail::Start(kernel, {blocks, threads, cluster_log2, plan.end(), options.stream}, plan, items,
                body, tables...);
  return plan.Report();
}

template <class Body, class... Rows>
auto ForEach(size_t items, const Body& body, const DeviceTable<Rows>&... tables) {
  return ForEach(ForEachOptions{}, items, body, tables...);
}

// Launches a kernel of your own. Each DeviceTable among `args` arrives as a DeviceTableRef, which
// the kernel passes to Load. Returns at once, with the tables' placements.
template <class... Params, class... Args>
auto Launch(const LaunchOptions& options, void (*kernel)(Params...), const Args&... args) {
  const detail::KernelLimits limits(kernel);
  const dim3 grid = options.grid.value_or(limits.sms);
  const dim3 block = options.block.value_or(limits.threads);
  limits.CheckThreads(uint64_t{block.x} * block.y * block.z);
  detail::Room room = limits.RoomBeside(options.shared_bytes);
  room.has_clusters = false;  // No block could then end before its peer.
  room.blocks_per_sm = (uint64_t{grid.x} * grid.y * grid.z - 1) / limits.sms + 1;
  const auto plan = detail::PlanFor(room, args...);
  detail::Start(kernel, {grid, block, /*cluster_log2=*/0, plan.end(), options.stream}, plan,
                args...);
  return plan.Report();
}

template <class... Params, class... Args>
auto Launch(void (*kernel)(Params...), const Args&... args) {
  return Launch(LaunchOptions{}, kernel, args...);
}

}  // namespace lutd
