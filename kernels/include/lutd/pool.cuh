// Whole pools in one call, from device memory to device memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "lutd/detail/calls/pool_call.cuh"
#include "lutd/detail/grid/wording.h"
#include "lutd/device_keys.h"
#include "lutd/pool_task.cuh"
#include "lutd/stream_options.h"

namespace lutd {

// Reduces each bag of rows to one row, as the daemon's pool does. An empty bag gives zeros.
//
// With OnError::kRaise it waits for the stream. It throws std::out_of_range for the first bad
// index, and std::invalid_argument for bad offsets and for a mean whose weights cancel.
template <detail::MatrixElement Element>
void Pool(const PoolTask<Element>& task, const StreamOptions& options = {}) {
  detail::ThrowIfFlawed(detail::PoolFlaw(task));
  if (task.bags == 0) return;
  detail::LocalWork work = detail::WorkOf(task);
  const uint64_t report = detail::RunPools<Element>({&work, 1}, options);
  if (report == detail::kNoBadIndex) return;
  detail::ThrowPoolError("lutd: ", work, /*by_key=*/false, report, options.stream);
}

// The same by key: the task's indices are keys, and its table has a row for each of `keys`.
template <detail::MatrixElement Element>
void Pool(const DeviceKeys& keys, const PoolTask<Element>& task,
          const StreamOptions& options = {}) {
  detail::ThrowIfFlawed(detail::PoolFlaw(task, &keys));
  if (task.bags == 0) return;
  const uint64_t report = detail::RunPoolByKey(keys, task, options);
  if (report == detail::kNoBadIndex) return;
  detail::ThrowPoolError("lutd: ", detail::WorkOf(task), /*by_key=*/true, report, options.stream);
}

// By row number, for a vector, an array or a span of PoolTasks. Small ones share a launch. No task
// may read what another writes. An error names the first pool that has one.
template <std::ranges::contiguous_range Tasks>
void Pool(const Tasks& tasks, const StreamOptions& options = {}) {
  using Element = std::remove_cvref_t<decltype(*std::ranges::data(tasks)->table)>;
  const std::span<const PoolTask<Element>> all(tasks);
  const auto prefix = [](size_t i) { return detail::Text("lutd: pool ", i, ": "); };
  std::vector<detail::LocalWork> works;
  works.reserve(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (const detail::Flaw flaw = detail::PoolFlaw(all[i])) {
      throw std::invalid_argument(prefix(i) + *flaw);
    }
    if (all[i].bags != 0) works.push_back(detail::WorkOf(all[i]));
  }
  if (works.empty() || detail::RunPools<Element>(works, options) == detail::kNoBadIndex) return;

  // The report does not say whose it is, so each runs again by itself.
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].bags == 0) continue;
    detail::LocalWork work = detail::WorkOf(all[i]);
    const uint64_t report = detail::RunPools<Element>({&work, 1}, options);
    if (report != detail::kNoBadIndex) {
      detail::ThrowPoolError(prefix(i), work, /*by_key=*/false, report, options.stream);
    }
  }
  throw std::invalid_argument("lutd: a pool failed, and its inputs have changed since");
}

}  // namespace lutd
