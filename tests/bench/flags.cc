#include "tests/bench/flags.h"

#include <CLI/CLI.hpp>
#include <regex>

#include "common/errors.h"

namespace lutd::bench {
namespace {

constexpr int kUsageExitStatus = 2;

void Filter(const std::string& pattern, std::vector<Cell>& cells) {
  try {
    const std::regex regex(pattern);
    std::erase_if(cells, [&](const Cell& cell) { return !std::regex_search(cell.name, regex); });
  } catch (const std::regex_error&) {
    throw CLI::ValidationError("--filter", Quote(pattern) + " is not a regular expression");
  }
  if (cells.empty()) {
    throw CLI::ValidationError("--filter", Quote(pattern) + " matches no cell; --list names them");
  }
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Times lutd's engine and resident kernel beside tuned kernels, on GPU buffers.",
               "lutd-bench");
  app.footer(
      "Examples:\n"
      "  lutd-bench --filter '^gather/4B/.*/uniform$'\n"
      "  lutd-bench --table map.npy --indices pixels.npy");
  CLI::Option* const filter =
      app.add_option_function<std::string>(
             "--filter", [&](const std::string& pattern) { Filter(pattern, flags.cells); },
             "Only the cells whose names contain a match")
          ->type_name("REGEX");
  CLI::Option* const json = app.add_flag("--json", flags.json, "Print JSON, not a table");
  CLI::Option* const list =
      app.add_flag("--list", flags.list, "Print the cells' names; needs no GPU")->excludes(json);
  app.add_flag("--no-baselines", flags.no_baselines, "Time only lutd");
  app.add_option("--repeats", flags.repeats, "How many runs each median is taken of [7]")
      ->type_name("N")
      ->check(CLI::Range(1, 1000).description(""));
  CLI::Option* const table =
      app.add_option("--table", flags.table, "Find the fastest placement for this table")
          ->type_name("FILE")
          ->excludes(filter, list);
  CLI::Option* const indices =
      app.add_option("--indices", flags.indices, "Typical indices into it")->type_name("FILE");
  table->needs(indices);
  indices->needs(table);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitStatus;
  }
  return flags;
}

}  // namespace lutd::bench
