// What each of lutctl's commands does, once its arguments are parsed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lutd/client.h"

namespace lutd {

// Required generations, by table.
using Conditions = std::map<std::string, uint64_t>;

struct TableFile {
  std::string name;
  std::string path;
};

struct GatherArguments {
  std::string table;
  Tensor indices;  // Unless there is an `input`.
  std::optional<std::string> input;
  std::optional<std::string> output;
  GatherMode mode = GatherMode::kRaise;
};

absl::Status PutCommand(const Client& client, const std::vector<TableFile>& files,
                        const Conditions& conditions);
absl::Status RemoveCommand(const Client& client, const std::vector<std::string>& names,
                           const Conditions& conditions);
absl::Status GetCommand(const Client& client, const std::string& name,
                        const std::optional<std::string>& output);
absl::Status GatherCommand(const Client& client, GatherArguments arguments);
absl::Status ListCommand(const Client& client, bool json);
absl::Status StatusCommand(const Client& client, bool json);

}  // namespace lutd
