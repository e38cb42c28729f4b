#include "tests/bench/lutd_contender.h"

#include <array>

#include "server/store/memory_store.h"
#include "tests/bench/open_gpu.h"
#include "tests/support/must.h"
#include "tests/support/put.h"

namespace lutd::bench {
namespace {

using test::Must;

constexpr const char* kTableName = "bench";

LookupRequest RequestFor(const Cell& cell, const Problem& problem) {
  TensorView input{{cell.input, {problem.items}},
                   {problem.input, size_t{problem.items} * problem.input_bytes}};
  if (cell.numbers_per_item > 1) input.spec.shape.push_back(cell.numbers_per_item);
  if (cell.kind == Kind::kPool) return PoolRequest{kTableName, input};
  if (cell.kind == Kind::kInterp) return InterpRequest{kTableName, input, cell.method};
  return GatherRequest{kTableName, input};
}

}  // namespace

LutdContender::LutdContender(const backend::CudaOptions& options, const Cell& cell,
                             std::span<const std::byte> table, RowRange hot)
    // Nothing is staged, and pinning memory would be most of the time that a start takes.
    : cell_(cell),
      engine_(
          Must(engine::Engine::Start(OpenGpu(options), store::MakeMemoryStore(),
                                     {.max_inflight_bytes = kMiB, .max_read_bytes = UINT64_MAX}))) {
  engine::PutSpec put{.name = kTableName, .spec = cell.table, .hot = hot};
  if (cell.kind == Kind::kInterp) put.grid.axes.resize(cell.numbers_per_item);
  Must(test::PutTable(*engine_, put, table));
}

void LutdContender::Run(const Problem& problem) {
  const engine::LookupSpec lookup(
      RequestFor(cell_, problem), cell_.on_host ? engine::Memory::kMapped : engine::Memory::kDevice,
      {problem.output, engine::PaddedSize(uint64_t{problem.items} * problem.output_bytes)});
  Must(engine_->Lookup({&lookup, 1}));
}

}  // namespace lutd::bench
