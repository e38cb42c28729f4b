// lutd in the benchmark: the daemon's own engine and resident kernel, without the network.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/backend/cuda/cuda_backend.h"
#include "server/engine/engine.h"
#include "tests/bench/cell.h"
#include "tests/bench/problem.h"

namespace lutd::bench {

// The kernel runs for as long as this lives. Throws if lutd fails.
class LutdContender {
 public:
  LutdContender(const backend::CudaOptions& options, const Cell& cell,
                std::span<const std::byte> table, RowRange hot);

  Residency residency() const { return engine_->List().tables.front().residency; }

  // Returns once the output is complete.
  void Run(const Problem& problem);

 private:
  Cell cell_;
  std::unique_ptr<engine::Engine> engine_;
};

}  // namespace lutd::bench
