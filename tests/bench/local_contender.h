// lutd in the benchmark: a local table, whose lookups are kernels of the caller's own.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "kernels/local/lookup.h"
#include "kernels/local/table.h"
#include "lutd/gpu.h"
#include "tests/bench/requests.h"
#include "tests/support/must.h"

namespace lutd::bench {

// Throws if lutd fails.
class LocalContender {
 public:
  LocalContender(const Cell& cell, std::span<const std::byte> table)
      : cell_(cell),
        table_(test::Must(
            local::Table::Create(cell.table, GridOf(cell), test::Must(lutd::OpenGpu())))) {
    test::Must(table_->Write(0, table));
  }

  // With the default options, so it checks every index, and waits.
  void Run(const Problem& problem) const {
    local::Lookup lookup = test::Must(local::Lookup::Check(*table_, RequestFor(cell_, problem)));
    test::Must(lookup.SetOutput({problem.output, lookup.result().size_bytes()}));
    test::Must(local::Lookup::Run({&lookup, 1}));
  }

 private:
  Cell cell_;
  std::shared_ptr<local::Table> table_;
};

}  // namespace lutd::bench
