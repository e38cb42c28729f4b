// From the arguments of a user's gather to its launches, and from their report to an exception.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "lutd/detail/calls/flaws.h"
#include "lutd/detail/calls/inputs.cuh"
#include "lutd/detail/calls/matrix.cuh"
#include "lutd/detail/launch/find_launch.cuh"
#include "lutd/detail/launch/gather_launch.cuh"
#include "lutd/detail/launch/local_work.h"
#include "lutd/device_keys.h"
#include "lutd/gather_options.h"
#include "lutd/limits.h"

namespace lutd::detail {

using GatherStarter = void (*)(const LocalWork&, cudaStream_t);

// For plain rows of that size.
template <size_t kRowBytes, size_t kIndexBytes>
void StartGatherOf(const LocalWork& work, cudaStream_t stream) {
  if constexpr (CanRoute(kRowBytes)) {
    StartNarrowGather<WordOf<kRowBytes>, WordOf<kIndexBytes>>(work, stream);
  } else {
    StartAnyGather(work, stream);
  }
}

template <class Row>
TableDescriptor DescribeRows(const Row* table, size_t rows) {
  static_assert(std::is_trivially_copyable_v<Row> && sizeof(Row) <= kMaxRowBytes);
  return {.id = 0,
          .master = reinterpret_cast<const std::byte*>(table),
          .rows = rows,
          .row_bytes = sizeof(Row)};
}

// Its methods are templates, so that a program compiles only the kernels that it calls.
class GatherCall {
 public:
  template <class Index>
  GatherCall(const TableDescriptor& table, const Index* indices, size_t count, void* out,
             const GatherOptions& options)
      : work_{.table = table, .lookup = {}}, count_(count), options_(options) {
    static_assert(IntegerNumber<Index>);
    if (count != 0 &&
        (indices == nullptr || out == nullptr || (table.master == nullptr && table.rows != 0))) {
      throw std::invalid_argument("lutd: a pointer of the gather is null");
    }
    Lookup& lookup = work_.lookup;
    lookup.operation = Operation::kGather;
    lookup.input = reinterpret_cast<const std::byte*>(indices);
    lookup.input_type = NumberTypeOf<Index>();
    lookup.output = static_cast<std::byte*>(out);
    // With a default row no number is out of range, and a gather that cannot fail need not wait.
    lookup.gather = {options.has_default ? GatherMode::kFill : options.mode};
  }

  template <GatherStarter kStart>
  void ByRow() const {
    ThrowIfFlawed(KeysFlaw(nullptr, work_.table.rows, options_.has_default));
    Run(/*by_key=*/false, [&](const LocalWork& work) { kStart(work, options_.stream); });
  }

  // `kStart` gets int32 row numbers, unless the find itself can fetch the rows.
  template <GatherStarter kStart>
  void ByKey(const DeviceKeys& keys) const {
    if (options_.mode == GatherMode::kWrap || options_.mode == GatherMode::kClip) {
      throw std::invalid_argument(
          "lutd: keys cannot be wrapped or clipped; kFill gives zeros for absent ones");
    }
    ThrowIfFlawed(KeysFlaw(&keys, work_.table.rows, options_.has_default));
    ThrowIfFlawed(AlignmentFlaw(work_.table.master));
    const int32_t absent =
        AbsentRow(keys.size(), options_.has_default, options_.mode == GatherMode::kFill);
    const KeyStep step{KeysAccess::Describe(keys), FindArgs::For(work_.lookup.input_type, absent)};
    Run(/*by_key=*/true, [&](const LocalWork& work) {
      std::vector<Scratch> scratch;
      const auto rest = StartKeyStep(work, step, scratch, options_.stream);
      if (rest) kStart(*rest, options_.stream);
    });
  }

 private:
  void Run(bool by_key, const auto& start) const {
    const uint64_t bad = RunInPieces(work_, count_, work_.table.row_bytes,
                                     {options_.stream, options_.on_error}, start);
    if (bad == kNoBadIndex) return;
    throw std::out_of_range("lutd: " + BadInputText(work_, by_key, bad, options_.stream));
  }

  LocalWork work_;
  size_t count_;
  GatherOptions options_;
};

}  // namespace lutd::detail
