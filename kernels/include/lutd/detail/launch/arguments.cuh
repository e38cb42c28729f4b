// From a launch's arguments to its kernel's. Each table becomes a ref; the rest stay as they are.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <tuple>

#include "lutd/detail/arch/runtime.h"
#include "lutd/detail/launch/launch_config.h"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/device_table.h"
#include "lutd/device_table_ref.cuh"

namespace lutd::detail {

template <class Row>
std::tuple<TableNeeds> NeedsOf(const DeviceTable<Row>& table) {
  return TableNeeds{table.size(), sizeof(Row), alignof(Row), table.options()};
}
template <class Other>
std::tuple<> NeedsOf(const Other& /*other*/) {
  return {};
}

// For the tables among `args`.
template <class... Args>
auto PlanFor(const SharedBudget& budget, const Args&... args) {
  return std::apply([&](auto... needs) { return LaunchPlan<sizeof...(needs)>({needs...}, budget); },
                    std::tuple_cat(NeedsOf(args)...));
}

template <class Row>
DeviceTableRef<Row> Bind(const DeviceTable<Row>& table, const TableLayout*& next) {
  return RefAccess::Make(table.data(), table.size(), *next++);
}
template <class Other>
const Other& Bind(const Other& other, const TableLayout*& /*next*/) {
  return other;
}

template <class... Params, size_t kTables, class... Args>
void Start(void (*kernel)(Params...), const LaunchConfig& config, const LaunchPlan<kTables>& plan,
           const Args&... args) {
  [[maybe_unused]] const TableLayout* next = plan.layouts().data();
  // Braces evaluate the arguments in order, which `next` relies on.
  const std::tuple<decltype(Bind(args, next))...> bound{Bind(args, next)...};
  const auto launch = [&](const auto&... all) {
    return cudaLaunchKernelEx(config.get(), kernel, all...);
  };
  ThrowIfError(std::apply(launch, bound));
}

}  // namespace lutd::detail
