// The simple model that the engine is tested against.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tests/support/reference.h"

namespace lutd::test {

struct ModelTable {
  void Replace(std::shared_ptr<const Tensor> next, uint64_t at, uint32_t keep_versions) {
    kept[generation = at] = tensor = std::move(next);
    if (kept.size() > keep_versions) kept.erase(kept.begin());
  }

  std::shared_ptr<const Tensor> tensor;
  uint64_t generation = 0;
  std::map<uint64_t, std::shared_ptr<const Tensor>> kept = {};  // By generation.
};
using ModelCatalog = std::map<std::string, ModelTable>;

struct ModelGather {
  std::string table;
  Tensor indices;
  GatherMode mode;
};

struct Outcome {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string text = {};
  std::vector<Tensor> results = {};
};

inline Outcome Predict(const ModelCatalog& catalog, const std::vector<ModelGather>& gathers) {
  for (const ModelGather& gather : gathers) {
    if (!catalog.contains(gather.table))
      return {absl::StatusCode::kNotFound, "'" + gather.table + "'"};
  }
  Outcome outcome;
  for (const auto& [table, indices, mode] : gathers) {
    Expected expected = ReferenceGather(*catalog.at(table).tensor, indices, mode);
    if (expected.first_bad) {
      return {absl::StatusCode::kOutOfRange,
              "position " + std::to_string(*expected.first_bad) + " "};
    }
    outcome.results.push_back(std::move(expected.rows));
  }
  return outcome;
}

}  // namespace lutd::test
