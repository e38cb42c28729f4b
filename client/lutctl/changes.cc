// The commands that change tables. Each is one transaction.
#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/formats/numbers.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/inputs.h"
#include "client/lutctl/reports.h"
#include "common/macros.h"

namespace lutd::lutctl {
namespace {

RowRange HotRowsOf(const std::string& name, const HotRows& hot) {
  const auto own = hot.by_table.find(name);
  return own == hot.by_table.end() ? hot.others.value_or(RowRange{}) : own->second;
}

// Gives the changes the conditions of the command line, commits them, and prints the outcome.
absl::StatusOr<Committed> Commit(const Client& client, const Arguments& arguments,
                                 std::vector<TableChange> changes) {
  const auto add_condition = [&](auto& change) {
    const auto condition = arguments.conditions.find(change.name);
    if (condition == arguments.conditions.end()) return;
    change.if_generation = condition->second;
    change.if_catalog_id = arguments.if_catalog_id;
  };
  std::vector<TableSummary> tables;
  for (TableChange& change : changes) {
    std::visit(add_condition, change);
    if (const auto* const put = std::get_if<PutChange>(&change)) {
      tables.push_back({put->name, put->table.spec, put->grid, put->hot});
    }
  }
  LUTD_ASSIGN_OR_RETURN(Committed committed, client.Update(changes));
  Print(arguments, Transfer{committed.catalog_id, committed.generation, std::move(tables)});
  return committed;
}

}  // namespace

absl::Status PutCommand(const Client& client, const Arguments& arguments) {
  std::vector<NamedTensor> tables;
  for (const auto& [name, source] : arguments.files) {
    const ReadOptions options{arguments.dtype, formats::IsText(source.path) ? arguments.axes : 0};
    LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read, Read(source, options, name.has_value()));
    if (name) read[0].name = *name;
    std::ranges::move(read, std::back_inserter(tables));
  }
  std::vector<std::string> names;
  std::vector<TableChange> changes;
  for (auto& [name, tensor, grid] : tables) {
    names.push_back(name);
    grid.outside = arguments.outside.value_or(grid.outside);
    changes.emplace_back(PutChange{.name = name,
                                   .table = tensor.view(),
                                   .grid = grid,
                                   .hot = HotRowsOf(name, arguments.hot),
                                   .drop_grid = arguments.drop_grid && grid.axes.empty()});
  }
  LUTD_RETURN_IF_ERROR(CheckNamedTables(arguments.conditions, arguments.hot, names));
  return Commit(client, arguments, std::move(changes)).status();
}

absl::Status ImportCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(const Transfer imported,
                        client.Import(arguments.file, {arguments.names, arguments.drop_grid}));
  Print(arguments, imported);
  return absl::OkStatus();
}

absl::Status RemoveCommand(const Client& client, const Arguments& arguments) {
  const std::vector<std::string>& names = arguments.names;
  std::vector<TableChange> changes;
  changes.reserve(names.size());
  for (const std::string& name : names) {
    changes.emplace_back(DeleteChange{.name = name, .purge = arguments.purge});
  }
  LUTD_ASSIGN_OR_RETURN(const Committed committed, Commit(client, arguments, std::move(changes)));
  if (arguments.purge || arguments.json) return absl::OkStatus();
  const auto looks_like_flag = [](const std::string& name) { return name.starts_with('-'); };
  std::cout << "to undo, within the daemon's --keep-deleted: lutctl rollback "
            << (std::ranges::any_of(names, looks_like_flag) ? "-- " : "")
            << absl::StrJoin(names, " ") << ' ' << committed.generation - 1 << '\n';
  return absl::OkStatus();
}

absl::Status PatchCommand(const Client& client, const Arguments& arguments) {
  const std::string& name = arguments.table;
  LUTD_ASSIGN_OR_RETURN(const Tensor indices,
                        ReadInput(arguments.input.value_or(""), DType::kInt64, 1));
  LUTD_ASSIGN_OR_RETURN(const auto versions, client.History(name));
  const TensorSpec& table = versions.at(0).spec;
  const formats::Source source = formats::ParseSource(arguments.rows.value_or(""));
  const auto dtype =
      formats::HoldsOneNumber(table.dtype) ? std::optional(table.dtype) : std::nullopt;
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read, Read(source, {dtype}, true));
  Tensor& rows = read[0].tensor;

  // Text has only lines and columns, so its rows take the table's shape if their sizes agree.
  TensorSpec wanted{rows.spec.dtype, indices.spec.shape, rows.spec.record};
  wanted.shape.insert(wanted.shape.end(), table.shape.begin() + 1, table.shape.end());
  const uint64_t lines = rows.spec.shape.empty() ? 1 : rows.spec.shape[0];
  const uint64_t count = indices.spec.elements();
  if (formats::IsText(source.path) && wanted.elements() == rows.spec.elements() &&
      (lines == count || lines == 1 || count == 1)) {
    rows.spec = wanted;
  }
  return Commit(client, arguments, {PatchChange{name, indices.view(), rows.view()}}).status();
}

absl::Status RollbackCommand(const Client& client, const Arguments& arguments) {
  std::vector<TableChange> changes;
  changes.reserve(arguments.names.size());
  for (const std::string& name : arguments.names) {
    changes.emplace_back(RollbackChange{name, arguments.generation});
  }
  return Commit(client, arguments, std::move(changes)).status();
}

}  // namespace lutd::lutctl
