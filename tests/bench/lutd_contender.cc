#include "tests/bench/lutd_contender.h"

#include <array>
#include <stdexcept>
#include <string>
#include <utility>

#include "kernels/core/sizes.h"
#include "server/store/memory_store.h"
#include "tests/support/must.h"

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

std::unique_ptr<Backend> OpenGpu(const CudaOptions& options) {
  std::string why_not;
  std::unique_ptr<Backend> backend = MakeCudaBackend(options, why_not);
  if (!backend) throw std::runtime_error("the benchmark needs a GPU: " + why_not);
  return backend;
}

uint64_t Padded(uint64_t size_bytes) { return RoundUp<uint64_t>(size_bytes, kVectorBytes); }

LutdContender::LutdContender(const CudaOptions& options, const Cell& cell,
                             std::span<const std::byte> table, RowRange hot)
    // Nothing is staged, and pinning memory would be most of the time that a start takes.
    : cell_(cell),
      engine_(Must(Engine::Start(OpenGpu(options), MakeMemoryStore(),
                                 {.max_inflight_bytes = kMiB, .max_read_bytes = UINT64_MAX}))) {
  PutSpec put{.name = kTableName, .spec = cell.table, .hot = hot};
  if (cell.kind == Kind::kInterp) put.grid.axes.resize(cell.numbers_per_item);
  Transaction transaction = engine_->Begin();
  Must(transaction.Put(put));
  Must(transaction.Append(table));
  Must(engine_->Commit(std::move(transaction)));
}

void LutdContender::Run(const Problem& problem) {
  const InPlace buffers{{problem.output, Padded(uint64_t{problem.items} * problem.output_bytes)},
                        cell_.on_host ? Memory::kMapped : Memory::kDevice};
  Must(engine_->Lookup(std::array{LookupSpec{RequestFor(cell_, problem), 0, buffers}}));
}

}  // namespace lutd::bench
