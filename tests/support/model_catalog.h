// The simple model that the engine is tested against.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tests/support/reference.h"

namespace lutd::test {

struct ModelTable {
  // Keeps the newest versions, the puts, and the version before each put. Only a put pushes out
  // puts.
  void Replace(const ModelTable& change, uint64_t at, uint32_t keep_versions) {
    if (change.is_put) {
      puts.push_back(at);
      protected_generations.insert({generation, at});
      if (puts.size() > keep_versions) puts.erase(puts.begin());
      if (puts.size() == keep_versions) {
        std::erase_if(protected_generations, [&](uint64_t each) { return each < puts.front(); });
      }
    }
    kept[generation = at] = tensor = change.tensor;
    newest.push_back(at);
    if (newest.size() > keep_versions) newest.erase(newest.begin());
    std::erase_if(kept, [&](const auto& each) {
      return each.first < newest.front() && !protected_generations.contains(each.first);
    });
  }

  std::shared_ptr<const Tensor> tensor;
  uint64_t generation = 0;
  std::map<uint64_t, std::shared_ptr<const Tensor>> kept = {};  // By generation.
  bool is_put = false;                                          // Of a change.
  std::vector<uint64_t> newest = {};
  std::vector<uint64_t> puts = {};
  std::set<uint64_t> protected_generations = {};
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
