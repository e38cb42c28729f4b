// lutd-bench's results as text and as JSON. Needs no GPU.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/bench/cell.h"
#include "tests/bench/result.h"

namespace lutd::bench {

// Lays out its columns beforehand, so that each line can be printed as its cell finishes.
class SweepTable {
 public:
  SweepTable(std::span<const Cell> cells, std::vector<std::string> baselines);

  std::string Heading(const std::string& gpu) const;
  std::string Line(const CellResult& result) const;

 private:
  int name_width_ = 0;
  std::vector<std::string> baselines_;
};

// Which setting to use, and how it compares with the baselines.
std::string Verdict(const Comparison& comparison);

std::string ToText(const std::string& gpu, const Comparison& comparison);
std::string ToJson(const std::string& gpu, const Comparison& comparison);
std::string ToJson(const std::string& gpu, std::span<const CellResult> results);

}  // namespace lutd::bench
