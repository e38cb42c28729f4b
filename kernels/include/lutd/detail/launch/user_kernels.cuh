// Runs a user's kernel or body. Each table among its arguments becomes a ref.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <tuple>
#include <utility>

#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/launch/launch_config.h"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/detail/launch/start_kernel.cuh"
#include "lutd/device_keys.h"
#include "lutd/device_keys_ref.cuh"
#include "lutd/device_table.h"
#include "lutd/device_table_ref.cuh"

namespace lutd::detail {

// The arguments that go on chip: what each needs there, and the ref that a kernel gets for it.

template <class Row>
TableNeeds NeedsOf(const DeviceTable<Row>& table) {
  return {table.size(), sizeof(Row), alignof(Row), table.options()};
}
template <class Row>
DeviceTableRef<Row> RefTo(const DeviceTable<Row>& table, const TableLayout& layout) {
  return RefAccess::Make<DeviceTableRef<Row>>(table.data(), table.size(), layout);
}

inline TableNeeds NeedsOf(const DeviceKeys& keys) { return KeysAccess::NeedsOf(keys); }
inline DeviceKeysRef RefTo(const DeviceKeys& keys, const TableLayout& layout) {
  const auto slots =
      RefAccess::Make<DeviceTableRef<Slot>>(KeysAccess::IndexOf(keys), NeedsOf(keys).rows, layout);
  return RefAccess::Make<DeviceKeysRef>(KeysAccess::HeaderOf(keys), slots);
}

template <class Arg>
concept Loadable = requires(const Arg& arg) { detail::NeedsOf(arg); };

template <Loadable Table>
using RefOf = decltype(detail::RefTo(std::declval<const Table&>(), TableLayout{}));

// For the tables among `args`.
template <class... Args>
auto PlanFor(const SharedBudget& budget, const Args&... args) {
  [[maybe_unused]] const auto needs_if_any = []<class Arg>(const Arg& arg) {
    if constexpr (Loadable<Arg>) {
      return std::tuple(NeedsOf(arg));
    } else {
      return std::tuple();
    }
  };
  return std::apply([&](auto... needs) { return LaunchPlan<sizeof...(needs)>({needs...}, budget); },
                    std::tuple_cat(needs_if_any(args)...));
}

template <Loadable Table>
RefOf<Table> Bind(const Table& table, const TableLayout*& next) {
  return RefTo(table, *next++);
}
template <class Other>
  requires(!Loadable<Other>)
const Other& Bind(const Other& other, const TableLayout*& /*next*/) {
  return other;
}

template <class... Params, size_t kTables, class... Args>
void Start(void (*kernel)(Params...), const LaunchConfig& config, const LaunchPlan<kTables>& plan,
           const Args&... args) {
  [[maybe_unused]] const TableLayout* next = plan.layouts().data();
  // Braces evaluate the arguments in order, which `next` relies on.
  const std::tuple<decltype(Bind(args, next))...> bound{Bind(args, next)...};
  std::apply([&](const auto&... all) { StartKernel(kernel, config, all...); }, bound);
}

// The persistent kernel that runs a body, in a grid-stride loop. Claiming items from a counter
// would balance the blocks better, but its barriers cost more than that gains.
template <Locality kLocality, class Body, class... Refs>
__global__ void ForEachKernel(size_t items, Body body, Refs... tables) {
  RefAccess::Load<kLocality>(tables...);
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < items; i += gridDim.x * blockDim.x) {
    body(i, std::as_const(tables)...);
  }
  // A block's shared memory must outlast its peer's reads.
  if constexpr (kLocality == Locality::kCluster) UserBlock<true>::SyncCluster();
}

template <class Body, class... Refs>
auto ForEachKernelFor(Locality locality) {
  if (locality == Locality::kSm) return ForEachKernel<Locality::kSm, Body, Refs...>;
  if (locality == Locality::kDirect) return ForEachKernel<Locality::kDirect, Body, Refs...>;
  if (locality == Locality::kSplit) return ForEachKernel<Locality::kSplit, Body, Refs...>;
  return ForEachKernel<Locality::kCluster, Body, Refs...>;
}

}  // namespace lutd::detail
