#include "client/lutctl/commands.h"

#include <iostream>

#include "client/formats/text.h"
#include "client/lutctl/reports.h"
#include "kernels/core/macros.h"
#include "lutd/npy.h"

namespace lutd {
namespace {

std::optional<uint64_t> ConditionOn(const std::string& name, const Conditions& conditions) {
  const auto condition = conditions.find(name);
  return condition == conditions.end() ? std::nullopt : std::optional(condition->second);
}

absl::Status Commit(const Client& client, const std::vector<TableChange>& changes) {
  LUTD_ASSIGN_OR_RETURN(const Committed committed, client.Update(changes));
  std::cout << "generation " << committed.generation << '\n';
  return absl::OkStatus();
}

absl::Status Emit(const Tensor& tensor, uint64_t rows, const std::optional<std::string>& output) {
  if (output) return WriteNpy(*output, tensor.view());
  PrintRows(tensor.view(), rows, std::cout);
  return absl::OkStatus();
}

}  // namespace

absl::Status PutCommand(const Client& client, const std::vector<TableFile>& files,
                        const Conditions& conditions) {
  std::vector<Tensor> tables(files.size());
  std::vector<TableChange> changes;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto& [name, path] = files[i];
    LUTD_ASSIGN_OR_RETURN(tables[i], ReadNpy(path));
    changes.emplace_back(PutChange{name, tables[i].view(), ConditionOn(name, conditions)});
  }
  return Commit(client, changes);
}

absl::Status RemoveCommand(const Client& client, const std::vector<std::string>& names,
                           const Conditions& conditions) {
  std::vector<TableChange> changes;
  changes.reserve(names.size());
  for (const std::string& name : names) {
    changes.emplace_back(DeleteChange{name, ConditionOn(name, conditions)});
  }
  return Commit(client, changes);
}

absl::Status GetCommand(const Client& client, const std::string& name,
                        const std::optional<std::string>& output) {
  LUTD_ASSIGN_OR_RETURN(const StoredTable table, client.Get(name));
  return Emit(table.tensor, table.tensor.spec.shape.at(0), output);
}

absl::Status GatherCommand(const Client& client, GatherArguments arguments) {
  Tensor& indices = arguments.indices;
  if (arguments.input) {
    LUTD_ASSIGN_OR_RETURN(indices, ReadNpy(*arguments.input));
  }
  LUTD_ASSIGN_OR_RETURN(const Tensor rows,
                        client.Gather(arguments.table, indices.view(), arguments.mode));
  return Emit(rows, indices.spec.elements(), arguments.output);
}

absl::Status ListCommand(const Client& client, bool json) {
  LUTD_ASSIGN_OR_RETURN(const Listing listing, client.List());
  std::cout << (json ? ToJson(listing) : ToText(listing));
  return absl::OkStatus();
}

absl::Status StatusCommand(const Client& client, bool json) {
  LUTD_ASSIGN_OR_RETURN(const DaemonStatus status, client.Status());
  std::cout << (json ? ToJson(status) : ToText(status));
  return absl::OkStatus();
}

}  // namespace lutd
