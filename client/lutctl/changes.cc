// The commands that change tables. Each is one transaction.
#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/formats/file_io.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/inputs.h"
#include "client/lutctl/new_tables.h"
#include "client/lutctl/reports.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"

namespace lutd::lutctl {
namespace {

// Gives the changes the conditions of the command line, commits them, and prints the outcome.
absl::StatusOr<Committed> Commit(const Client& client, const Arguments& arguments,
                                 std::vector<TableChange> changes,
                                 std::vector<TableSummary> tables_put = {}) {
  const auto add_condition = [&](auto& change) {
    const auto condition = arguments.conditions.find(change.name);
    if (condition == arguments.conditions.end()) return;
    change.if_generation = condition->second;
    change.if_catalog_id = arguments.if_catalog_id;
  };
  for (TableChange& change : changes) std::visit(add_condition, change);
  LUTD_ASSIGN_OR_RETURN(Committed committed, client.Update(changes));
  Print(arguments, Transfer{committed.catalog_id, committed.generation, std::move(tables_put)});
  return committed;
}

}  // namespace

absl::Status PutCommand(const Client& client, const Arguments& arguments) {
  const TableFlags& flags = arguments.table_flags;
  LUTD_ASSIGN_OR_RETURN(std::vector<NewTable> tables, ReadNewTables(arguments));
  LUTD_ASSIGN_OR_RETURN(const Listing before, client.List());
  std::vector<TableChange> changes;
  std::vector<TableSummary> summaries;
  for (NewTable& table : tables) {
    table.grid.outside = arguments.outside.value_or(table.grid.outside);
    PutChange put{
        .name = table.name,
        .table = table.tensor.view(),
        .grid = table.grid,
        .hot = flags.hot.Or(table.name, {}),
        .drop_grid = arguments.drop_grid && table.grid.axes.empty(),
        .options = {.packed = table.quantization, .drop_keys = arguments.drop_keys && !table.keys}};
    if (table.keys) put.options.keys = table.keys->view();
    if (table.default_row) put.options.default_row = table.default_row->view();

    TableSummary summary{put.name, put.table.spec, put.grid, put.hot};
    summary.schema = table.schema();
    const auto old = std::ranges::find(before.tables, put.name, &TableInfo::name);
    if (old != before.tables.end())
      summary.replaced = old->spec, summary.replaced_schema = old->schema;
    changes.emplace_back(std::move(put));
    summaries.push_back(std::move(summary));
  }
  return Commit(client, arguments, std::move(changes), std::move(summaries)).status();
}

absl::Status ImportCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(
      const Transfer imported,
      client.Import(arguments.file, {arguments.names, arguments.drop_grid, arguments.drop_keys}));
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
  LUTD_ASSIGN_OR_RETURN(const auto versions, client.History(name));
  const VersionInfo& version = versions.at(0);
  const formats::Source source = ParseInput(arguments.rows.value_or(""));
  LUTD_ASSIGN_OR_RETURN(RowsRead given, ReadRowsFor(version.spec, version.schema, source,
                                                    arguments.text.For(source.path)));
  Tensor& rows = given.read.tensor;
  const TensorSpec& table = given.table;
  const std::optional<Tensor>& keys = given.read.keys;
  Tensor indices = keys.value_or(Tensor{});
  if (arguments.input) {
    const auto as_keys = version.schema.has_keys() ? formats::AsKeys::kYes : formats::AsKeys::kNo;
    LUTD_ASSIGN_OR_RETURN(indices, ReadIndices(*arguments.input, arguments.text, as_keys, 1));
    if (keys && indices != *keys) {
      return Invalid("-i and the key column of ", Quote(source.path), " differ; give only one");
    }
    LUTD_RETURN_IF_ERROR(formats::AboutFile(source.path, CheckLabels(given.read, indices, "-i")));
  }

  // Text has only lines and columns, so its rows take the table's shape if their sizes agree.
  TensorSpec wanted{rows.spec.dtype, indices.spec.shape, rows.spec.record};
  wanted.shape.insert(wanted.shape.end(), table.shape.begin() + 1, table.shape.end());
  const uint64_t lines = rows.spec.shape.empty() ? 1 : rows.spec.shape[0];
  const uint64_t count = indices.spec.elements();
  if (given.was_text && wanted.elements() == rows.spec.elements() &&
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
