// From a user's PoolTask to the work that a launch takes, and from its report to an exception.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "lutd/detail/calls/flaws.h"
#include "lutd/detail/calls/inputs.cuh"
#include "lutd/detail/calls/matrix.cuh"
#include "lutd/detail/grid/wording.h"
#include "lutd/detail/launch/checked.cuh"
#include "lutd/detail/launch/find_launch.cuh"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/launch/pool_launch.cuh"
#include "lutd/device_keys.h"
#include "lutd/pool_task.cuh"
#include "lutd/stream_options.h"

namespace lutd::detail {

// `keys` is null for a pool by row number.
template <class Element>
Flaw PoolFlaw(const PoolTask<Element>& task, const DeviceKeys* keys = nullptr) {
  // A pool runs as one launch, so its positions must fit 32 bits.
  constexpr uint64_t kMaxItems = uint64_t{1} << 31;
  if (Flaw flaw = LimitFlaw("the number of indices", task.count, kMaxItems)) return flaw;
  if (Flaw flaw = LimitFlaw("the number of bags", task.bags, kMaxItems)) return flaw;
  if (Flaw flaw = MatrixFlaw(task.table, task.columns)) return flaw;
  if (Flaw flaw = KeysFlaw(keys, task.rows, task.has_default)) return flaw;
  if ((task.table == nullptr && task.rows != 0) || (task.out == nullptr && task.bags != 0) ||
      (task.indices.numbers.array == nullptr && task.count != 0)) {
    return "a pointer of the pool is null";
  }
  if (task.bags == 0 && task.count != 0) return Text(task.count, " indices have no bags");
  if (task.offsets.numbers.array == nullptr) {
    if (task.include_last_offset) return "with include_last_offset, there must be offsets";
    if (task.bags != 0 && task.count % task.bags != 0) {
      return Text("without offsets, ", task.count, " indices cannot fill ", task.bags,
                  " bags of one length");
    }
  }
  const DirectNumbers& weights = task.weights.numbers;
  if (task.reduce == Reduce::kMax && weights.array != nullptr && IsReal(weights.type.dtype)) {
    return "the weights of a max can only be booleans";
  }
  if (keys != nullptr) return std::nullopt;
  if (task.skip_absent) return "skip_absent is for keys";
  const int64_t padding = task.padding_index.value_or(0);
  if (padding >= 0 || -static_cast<uint64_t>(padding) <= task.rows) return std::nullopt;
  return Text("padding_index is ", padding, ", but the table has ", task.rows, " rows");
}

// For a task that has bags, and no flaw. `step` is null for a pool by row number.
template <class Element>
LocalWork WorkOf(const PoolTask<Element>& task, KeyStep* step = nullptr) {
  const DirectNumbers& weights = task.weights.numbers;
  const bool has_offsets = task.offsets.numbers.array != nullptr;
  LocalWork work{};
  work.table = DescribeMatrix(task.table, task.rows, task.columns);
  Lookup& lookup = work.lookup;
  lookup.operation = Operation::kPool;
  lookup.input = task.indices.numbers.array;
  lookup.input_type = task.indices.numbers.type;
  lookup.output = reinterpret_cast<std::byte*>(task.out);
  lookup.count = task.bags;
  lookup.pool = {
      .starts = nullptr,
      .weights = weights.array,
      .bag_length = static_cast<uint32_t>(has_offsets ? 0 : task.count / task.bags),
      .weight_type = weights.array != nullptr ? weights.type : work.table.element,
      .reduce = task.reduce,
      .skip_negative = SkipsNegative(lookup.input_type, task.skip_negative, task.skip_absent)};
  work.bags.indices = task.count;
  if (has_offsets) work.bags.offsets = task.offsets.numbers;
  work.bags.has_last_offset = task.include_last_offset;
  if (task.padding_index) work.SetPadding(*task.padding_index, step);
  return work;
}

template <class Element>
void StartPoolsOf(std::span<const LocalWork> works, cudaStream_t stream) {
  if constexpr (EncodedElement<Element>) {
    StartEncodedPools(works, stream);
  } else {
    StartPools<NumberTypeOf<Element>().dtype>(works, stream);
  }
}

// Returns the lowest of the pools' reports.
template <class Element>
uint64_t RunPools(std::span<LocalWork> works, const StreamOptions& options) {
  return RunChecked(/*may_fail=*/true, options, [&](WordOrAssertion first_bad) {
    for (LocalWork& work : works) work.first_bad = first_bad;
    StartPoolsOf<Element>(works, options.stream);
  });
}

// The find decides which keys are left out, and gives the pool a negative number for each.
template <class Element>
uint64_t RunPoolByKey(const DeviceKeys& keys, const PoolTask<Element>& task,
                      const StreamOptions& options) {
  const int32_t absent = AbsentRow(keys.size(), task.has_default, task.skip_absent);
  KeyStep step{KeysAccess::Describe(keys),
               FindArgs::For(task.indices.numbers.type, absent, task.skip_negative)};
  LocalWork work = WorkOf(task, &step);
  return RunChecked(/*may_fail=*/true, options, [&](WordOrAssertion first_bad) {
    work.first_bad = first_bad;
    std::vector<Scratch> scratch;
    const auto rest = StartKeyStep(work, step, scratch, options.stream);
    if (rest) StartPoolsOf<Element>({&*rest, 1}, options.stream);
  });
}

// A kernel only reports that some offset is bad, so this finds the first.
inline Flaw OffsetsFlaw(const LocalWork& work, cudaStream_t stream) {
  const DirectBags& bags = work.bags;
  if (bags.offsets.array == nullptr) return std::nullopt;
  const std::vector<uint64_t> offsets = DownloadBits(
      bags.offsets, 0, size_t{work.lookup.count} + (bags.has_last_offset ? 1 : 0), stream);
  const uint64_t end = std::min<uint64_t>(bags.indices, bags.offsets.type.largest());
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (i == 0 ? offsets[i] == 0 : offsets[i] >= offsets[i - 1] && offsets[i] <= end) continue;
    return Text("offset ", i, " is ", IntegerText(offsets[i], bags.offsets.type),
                "; offsets start at 0, never fall, and go no further than the ", bags.indices,
                " indices");
  }
  if (!bags.has_last_offset || offsets.back() == bags.indices) return std::nullopt;
  return Text("with include_last_offset, the offsets must end with the number of indices, ",
              bags.indices);
}

// As in the daemon, bad offsets come first. `prefix` starts the message.
[[noreturn]] inline void ThrowPoolError(const std::string& prefix, const LocalWork& work,
                                        bool by_key, uint64_t report, cudaStream_t stream) {
  ThrowIfFlawed(OffsetsFlaw(work, stream), prefix);
  if (report == kBadOffsets) throw std::invalid_argument(prefix + "the offsets were bad");
  if (report >= kFirstBagWithoutMean) {
    throw std::invalid_argument(
        Text(prefix, "bag ", report - kFirstBagWithoutMean,
             " has no mean, since its weights cancel or add up to infinity"));
  }
  throw std::out_of_range(prefix + BadInputText(work, by_key, report, stream));
}

}  // namespace lutd::detail
