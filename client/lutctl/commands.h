// What each of lutctl's commands does, once its arguments are parsed.
#pragma once

#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/lutctl/arguments.h"
#include "client/lutctl/load/load.h"
#include "client/lutctl/reports.h"
#include "client/lutctl/text_flags.h"
#include "lutd/client.h"

namespace lutd::lutctl {

// The parsed command line. Each command reads only the members that it has options for.
struct Arguments {
  std::string server = "127.0.0.1:7470";
  ClientOptions client_options;

  std::string table;
  std::optional<std::string> input;
  std::optional<std::string> output;
  std::optional<DType> dtype;
  TextFlags text;
  bool json = false;

  std::vector<TableFile> files;  // If a put has none, its tables are keys alone.
  std::vector<std::string> names;
  Conditions conditions;
  std::string if_catalog_id;
  TableFlags table_flags;
  uint32_t axes = 0;
  std::vector<std::string> log_axes;
  bool drop_grid = false;
  bool drop_keys = false;
  bool purge = false;
  bool deleted = false;
  std::string file;  // Of an export.

  std::optional<std::string> keys_output;
  std::optional<std::string> default_output;

  std::optional<std::string> rows;
  uint64_t generation = 0;

  Tensor indices;  // From the command line. Unused if there is an `input` file.
  GatherMode mode = GatherMode::kRaise;

  std::optional<std::string> offsets;
  std::optional<std::string> weights;
  Reduce reduce = Reduce::kSum;
  bool skip_negative = false;
  bool skip_absent = false;

  InterpMethod method = InterpMethod::kLinear;
  std::optional<bool> scale_points;
  std::optional<bool> scale_result;
  std::optional<Outside> outside;

  load::Options load;
  std::optional<std::string> load_table;
  bool zero_copy = false;
};

void Print(const Arguments& arguments, const auto& report) {
  std::cout << (arguments.json ? ToJson(report) : ToText(report));
}

absl::Status PutCommand(const Client& client, const Arguments& arguments);
absl::Status RemoveCommand(const Client& client, const Arguments& arguments);
absl::Status PatchCommand(const Client& client, const Arguments& arguments);
absl::Status RollbackCommand(const Client& client, const Arguments& arguments);
absl::Status ExportCommand(const Client& client, const Arguments& arguments);
absl::Status ImportCommand(const Client& client, const Arguments& arguments);
absl::Status HistoryCommand(const Client& client, const Arguments& arguments);
absl::Status WatchCommand(const Client& client, const Arguments& arguments);
absl::Status GetCommand(const Client& client, const Arguments& arguments);
absl::Status GatherCommand(const Client& client, const Arguments& arguments);
absl::Status FindCommand(const Client& client, const Arguments& arguments);
absl::Status IsInCommand(const Client& client, const Arguments& arguments);
absl::Status PoolCommand(const Client& client, const Arguments& arguments);
absl::Status InterpCommand(const Client& client, const Arguments& arguments);
absl::Status ListCommand(const Client& client, const Arguments& arguments);
absl::Status StatusCommand(const Client& client, const Arguments& arguments);
absl::Status HealthCommand(const Client& client, const Arguments& arguments);
absl::Status BenchCommand(const Client& client, const Arguments& arguments);

}  // namespace lutd::lutctl
