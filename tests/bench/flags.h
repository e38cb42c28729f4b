// lutd-bench's command line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tests/bench/cell.h"

namespace lutd::bench {

struct Flags {
  std::vector<Cell> cells = AllCells();  // Those that the filter selects: at least one.
  std::optional<std::string> table;      // With `indices`, in place of the cells.
  std::string indices;
  uint32_t repeats = 7;
  bool list = false;
  bool json = false;
  bool no_baselines = false;
};

// The flags, or the status to exit with once the help or a usage error has been printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace lutd::bench
