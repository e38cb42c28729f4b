// The commands that change tables. Each is one transaction.
#include <algorithm>
#include <iostream>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/formats/file_io.h"
#include "client/formats/numbers.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/inputs.h"
#include "client/lutctl/reports.h"
#include "common/checks.h"
#include "common/macros.h"

namespace lutd::lutctl {
namespace {

RowRange HotRowsOf(const std::string& name, const HotRows& hot) {
  const auto own = hot.by_table.find(name);
  return own == hot.by_table.end() ? hot.others.value_or(RowRange{}) : own->second;
}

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

// Each word is the name of an axis, or else its number from 1.
absl::Status MakeLogarithmic(const std::vector<std::string>& words, std::vector<Axis>& axes) {
  for (const std::string& word : words) {
    size_t number = std::ranges::find(axes, word, &Axis::name) - axes.begin() + 1;
    if (number > axes.size() && (!absl::SimpleAtoi(word, &number) || number - 1 >= axes.size())) {
      return Invalid("--log: ", Quote(word), " is neither the heading of an axis, nor a number ",
                     "from 1 to ", axes.size());
    }
    axes[number - 1].log = true;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NamedTensor>> ReadTables(const Arguments& arguments) {
  std::vector<NamedTensor> tables;
  std::map<std::string, std::string> paths;  // By table.
  for (const auto& [name, source] : arguments.files) {
    const ReadOptions options{.dtype = arguments.dtype,
                              .axes = formats::IsText(source.path) ? arguments.axes : 0,
                              .text = arguments.text.For(source.path)};
    const formats::Wanted wanted = name ? formats::Wanted::kOneTable : formats::Wanted::kTables;
    LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read, Read(source, options, wanted));
    if (name) read[0].name = *name;
    if (options.axes > 0) {
      LUTD_RETURN_IF_ERROR(
          formats::AboutFile(source.path, MakeLogarithmic(arguments.log_axes, read[0].grid.axes)));
    }
    for (NamedTensor& table : read) {
      if (const absl::Status named = CheckName(table.name); !name && !named.ok()) {
        return Invalid(named.message(), "; give it one with NAME=FILE");
      }
      if (const auto [other, is_new] = paths.emplace(table.name, source.path); !is_new) {
        return Invalid("table ", Quote(table.name), " is given twice, by ", Quote(other->second),
                       " and by ", Quote(source.path), "; name one with NAME=FILE[#TENSOR]");
      }
      tables.push_back(std::move(table));
    }
  }
  return tables;
}

// Describes the puts, each with the table that has its name now.
absl::StatusOr<std::vector<TableSummary>> Summarize(const Client& client,
                                                    const std::vector<TableChange>& puts) {
  LUTD_ASSIGN_OR_RETURN(const Listing before, client.List());
  std::vector<TableSummary> tables;
  for (const TableChange& change : puts) {
    const auto& put = std::get<PutChange>(change);
    tables.push_back({put.name, put.table.spec, put.grid, put.hot});
    const auto old = std::ranges::find(before.tables, put.name, &TableInfo::name);
    if (old != before.tables.end()) tables.back().replaced = old->spec;
  }
  return tables;
}

}  // namespace

absl::Status PutCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> tables, ReadTables(arguments));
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
  LUTD_ASSIGN_OR_RETURN(std::vector<TableSummary> summaries, Summarize(client, changes));
  return Commit(client, arguments, std::move(changes), std::move(summaries)).status();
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
                        ReadInput(arguments.input.value_or(""), arguments.text, DType::kInt64, 1));
  LUTD_ASSIGN_OR_RETURN(const auto versions, client.History(name));
  const TensorSpec& table = versions.at(0).spec;
  const formats::Source source = ParseInput(arguments.rows.value_or(""));
  const auto dtype =
      formats::HoldsOneNumber(table.dtype) ? std::optional(table.dtype) : std::nullopt;
  formats::TextInput text{dtype.value_or(DType::kFloat64)};
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read,
                        Read(source, {.dtype = dtype, .text = arguments.text.For(source.path)},
                             formats::Wanted::kOne, &text));
  Tensor& rows = read[0].tensor;

  // Text has only lines and columns, so its rows take the table's shape if their sizes agree.
  TensorSpec wanted{rows.spec.dtype, indices.spec.shape, rows.spec.record};
  wanted.shape.insert(wanted.shape.end(), table.shape.begin() + 1, table.shape.end());
  const uint64_t lines = rows.spec.shape.empty() ? 1 : rows.spec.shape[0];
  const uint64_t count = indices.spec.elements();
  if (text.was_text && wanted.elements() == rows.spec.elements() &&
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
