// The base of the fixtures that test an engine on the host back end, with no server.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/backend/host/host_backend.h"
#include "tests/support/assertions.h"
#include "tests/support/engine_calls.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

namespace lutd::test {

// Where a method takes no name, it works on the table "t".
class EngineFixture : public testing::Test {
 protected:
  // Replaces the engine. The back end that it returns lives as long as the new one.
  FaultyBackend& Start(uint32_t blocks, const engine::EngineOptions& options = {},
                       std::unique_ptr<store::Store> store = store::MakeMemoryStore()) {
    auto* const device = new FaultyBackend(backend::MakeHostBackend({.blocks = blocks}));
    engine_ = StartEngine(std::unique_ptr<backend::Backend>(device), options, std::move(store));
    return *device;
  }

  // Puts a table of random bytes, and returns it.
  Tensor Put(const std::string& name, uint64_t rows, uint64_t row_bytes = 1) {
    Tensor table = random_.Table(rows, row_bytes);
    Must(PutTable(*engine_, name, table.view()));
    return table;
  }

  // Replaces random rows of the table, whose contents are given, and returns the new ones.
  Tensor Patch(const Tensor& table, uint64_t count) {
    const Tensor indices = random_.Indices(DType::kInt64, count, table.spec.shape[0]);
    TensorSpec spec = table.spec;
    spec.shape[0] = count;
    const Tensor rows = random_.Fill(spec);
    Must(Patch({"t", indices.view(), rows.view()}));
    return ReferencePatch(table, indices, rows);
  }

  absl::Status Patch(const engine::PatchSpec& patch) {
    return Commit(*engine_, [&](auto& change) { return change.PatchRows(patch); });
  }

  // Newest first.
  std::vector<uint64_t> KeptGenerations(const std::string& name = "t") {
    std::vector<uint64_t> kept;
    for (const VersionInfo& version : Must(engine_->Versions(name)))
      kept.push_back(version.generation);
    return kept;
  }

  absl::Status PutFloats(uint64_t size_bytes) {
    return PutTable(*engine_, "t", ViewOf(std::vector(size_bytes / sizeof(float), 1.0F))).status();
  }

  absl::Status Gather(const TensorView& indices, const Consistency& consistency = {}) {
    return LookUp(*engine_, GatherRequest{"t", indices}, consistency).status();
  }

  absl::Status Gather(const Consistency& consistency = {}) {
    return Gather(ViewOf(std::array{0}), consistency);
  }

  absl::Status RollBack(uint64_t generation = 0) {
    return Commit(*engine_, [&](auto& change) { return change.RollBack("t", generation); });
  }

  Tensor Read(const std::string& name = "t") { return ReadBack(*CurrentVersion(*engine_, name)); }

  Random random_{1};
  std::unique_ptr<engine::Engine> engine_;
};

}  // namespace lutd::test
