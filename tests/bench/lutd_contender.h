// lutd in the benchmark: the daemon's own engine and resident kernel, without the network.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/backend/cuda/cuda_backend.h"
#include "tests/bench/cell.h"
#include "tests/bench/open_gpu.h"
#include "tests/bench/problem.h"
#include "tests/support/engine_calls.h"

namespace lutd::bench {

// The kernel runs for as long as this lives. Throws if lutd fails.
class LutdContender {
 public:
  LutdContender(const backend::CudaOptions& options, const Cell& cell,
                std::span<const std::byte> table, RowRange hot)
      : cell_(cell) {
    // Every lookup is in place, and pinning a large arena would be most of the time of a start.
    engine_ = test::StartEngine(OpenGpu(options),
                                {.max_inflight_bytes = kMiB, .max_read_bytes = UINT64_MAX});
    engine::PutSpec put{.name = kTableName, .spec = cell.table, .hot = hot};
    if (cell.kind == Kind::kInterp) put.grid.axes.resize(cell.numbers_per_item);
    test::Must(test::PutTable(*engine_, put, table));
  }

  Residency residency() const { return engine_->List().tables.front().residency; }

  // Returns once the output is complete.
  void Run(const Problem& problem) {
    const engine::LookupSpec lookup(
        RequestFor(problem), cell_.on_host ? engine::Memory::kMapped : engine::Memory::kDevice,
        {problem.output, engine::PaddedSize(uint64_t{problem.items} * problem.output_bytes)});
    test::Must(engine_->Lookup({&lookup, 1}));
  }

 private:
  static constexpr const char* kTableName = "bench";

  LookupRequest RequestFor(const Problem& problem) const {
    TensorView input{{cell_.input, {problem.items}},
                     {problem.input, size_t{problem.items} * problem.input_bytes}};
    if (cell_.numbers_per_item > 1) input.spec.shape.push_back(cell_.numbers_per_item);
    if (cell_.kind == Kind::kPool) return PoolRequest{kTableName, input};
    if (cell_.kind == Kind::kInterp) return InterpRequest{kTableName, input, cell_.method};
    return GatherRequest{kTableName, input};
  }

  Cell cell_;
  std::unique_ptr<engine::Engine> engine_;
};

}  // namespace lutd::bench
