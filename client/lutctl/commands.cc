#include "client/lutctl/commands.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "client/lutctl/reports.h"
#include "common/errors.h"
#include "common/macros.h"
#include "lutd/files.h"

namespace lutd::lutctl {
namespace {

void Warn(const std::string& warning) { std::cerr << "lutctl: warning: " << warning << '\n'; }

absl::StatusOr<std::vector<NamedTensor>> Read(const formats::Source& source,
                                              const ReadOptions& options, bool only_one,
                                              formats::TextInput* text_input = nullptr) {
  LUTD_ASSIGN_OR_RETURN(FileContents contents, ReadSource(source, options, only_one, text_input));
  std::ranges::for_each(contents.warnings, Warn);
  return std::move(contents.tensors);
}

// Reads a lookup's input. Text has no dtype, so it is read as `text_dtype`. It has no rank either:
// a `text_rank` of 1 flattens a single line, and 2 makes each line of a single column a bag.
absl::StatusOr<Tensor> ReadInput(const std::string& word, DType text_dtype, int text_rank = 0) {
  formats::TextInput text_input{text_dtype};
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors,
                        Read(formats::ParseSource(word), {}, true, &text_input));
  Shape& shape = tensors[0].tensor.spec.shape;
  if (text_input.was_text && text_rank == 1 && shape.size() == 2 && shape[0] == 1)
    shape = {shape[1]};
  if (text_input.was_text && text_rank == 2 && shape.size() == 1) shape.push_back(1);
  return std::move(tensors[0].tensor);
}

// Writes the tensor to the output file, or prints it. As text, it takes `lines` lines.
absl::Status Emit(const Arguments& arguments, const Tensor& tensor, uint64_t lines,
                  const Grid& grid = {}) {
  TensorView view = tensor.view();
  if (!arguments.output) {
    formats::PrintRows(view, lines, std::cout);
    return absl::OkStatus();
  }
  const std::string& path = *arguments.output;
  if (formats::IsText(path) && lines > 0) view.spec.shape = {lines, tensor.spec.elements() / lines};
  LUTD_RETURN_IF_ERROR(WriteTensor(path, arguments.table, view, grid));
  if (!grid.axes.empty() && formats::FormatOf(path) != formats::FileFormat::kCube) {
    Warn(Quote(path) + " holds the table's values, but not its grid");
  }
  return absl::OkStatus();
}

// How many lines an interp's result takes as text: one for each row of the points.
uint64_t LinesFor(const TensorSpec& points, const Shape& result) {
  const Shape& shape = points.shape;
  if (shape.size() >= 2)
    return TensorSpec{points.dtype, {shape.begin(), shape.end() - 1}}.elements();
  return !shape.empty() && !result.empty() && shape[0] == result[0] ? shape[0] : 1;
}

std::optional<uint64_t> ConditionOn(const std::string& name, const Conditions& conditions) {
  const auto condition = conditions.find(name);
  return condition == conditions.end() ? std::nullopt : std::optional(condition->second);
}

RowRange HotRowsOf(const std::string& name, const HotRows& hot) {
  const auto own = hot.by_table.find(name);
  return own == hot.by_table.end() ? hot.others.value_or(RowRange{}) : own->second;
}

absl::Status Commit(const Client& client, const std::vector<TableChange>& changes) {
  LUTD_ASSIGN_OR_RETURN(const Committed committed, client.Update(changes));
  std::cout << "generation " << committed.generation << '\n';
  return absl::OkStatus();
}

// Prints what the daemon reported, as text or as JSON.
absl::Status Print(const Arguments& arguments, const auto& report) {
  if (report.ok()) std::cout << (arguments.json ? ToJson(*report) : ToText(*report));
  return report.status();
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
  for (const auto& [name, tensor, grid] : tables) {
    names.push_back(name);
    changes.emplace_back(PutChange{name, tensor.view(), ConditionOn(name, arguments.conditions),
                                   grid, HotRowsOf(name, arguments.hot)});
  }
  LUTD_RETURN_IF_ERROR(CheckNamedTables(arguments.conditions, arguments.hot, names));
  return Commit(client, changes);
}

absl::Status RemoveCommand(const Client& client, const Arguments& arguments) {
  std::vector<TableChange> changes;
  changes.reserve(arguments.names.size());
  for (const std::string& name : arguments.names) {
    changes.emplace_back(DeleteChange{name, ConditionOn(name, arguments.conditions)});
  }
  return Commit(client, changes);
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
  return Commit(client, {PatchChange{name, indices.view(), rows.view(),
                                     ConditionOn(name, arguments.conditions)}});
}

absl::Status RollbackCommand(const Client& client, const Arguments& arguments) {
  const std::string& name = arguments.table;
  return Commit(client, {RollbackChange{name, arguments.generation,
                                        ConditionOn(name, arguments.conditions)}});
}

absl::Status HistoryCommand(const Client& client, const Arguments& arguments) {
  return Print(arguments, client.History(arguments.table));
}

absl::Status WatchCommand(const Client& client, const Arguments& arguments) {
  return client.Watch(arguments.names, [&](const WatchEvent& event) {
    return (std::cout << (arguments.json ? ToJson(event) : ToText(event)) << std::flush).good();
  });
}

absl::Status GetCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(const StoredTable table, client.Get(arguments.table));
  return Emit(arguments, table.tensor, table.tensor.spec.shape.at(0), table.grid);
}

absl::Status GatherCommand(const Client& client, const Arguments& arguments) {
  Tensor indices = arguments.indices;
  if (arguments.input) {
    LUTD_ASSIGN_OR_RETURN(indices, ReadInput(*arguments.input, DType::kInt64));
  }
  LUTD_ASSIGN_OR_RETURN(const Tensor rows,
                        client.Gather(arguments.table, indices.view(), arguments.mode));
  return Emit(arguments, rows, indices.spec.elements());
}

absl::Status PoolCommand(const Client& client, const Arguments& arguments) {
  const auto read = [&](const std::string& word, DType text_dtype) {
    return ReadInput(word, text_dtype, arguments.offsets ? 1 : 2);
  };
  LUTD_ASSIGN_OR_RETURN(const Tensor indices, read(arguments.input.value_or(""), DType::kInt64));
  PoolRequest request{.table = arguments.table,
                      .indices = indices.view(),
                      .reduce = arguments.reduce,
                      .skip_negative = arguments.skip_negative};
  Tensor offsets;
  if (arguments.offsets) {
    LUTD_ASSIGN_OR_RETURN(offsets, read(*arguments.offsets, DType::kInt64));
    request.offsets = offsets.view();
  }
  Tensor weights;
  if (arguments.weights) {
    LUTD_ASSIGN_OR_RETURN(weights, read(*arguments.weights, DType::kFloat64));
    request.weights = weights.view();
  }
  LUTD_ASSIGN_OR_RETURN(const Tensor rows, client.Pool(request));
  return Emit(arguments, rows, rows.spec.shape.at(0));
}

absl::Status InterpCommand(const Client& client, const Arguments& arguments) {
  const std::string input = arguments.input.value_or("");
  LUTD_ASSIGN_OR_RETURN(const Tensor points, ReadInput(input, DType::kFloat64));
  if (arguments.scale_points && !IsInteger(points.spec.dtype)) {
    Warn("--scale-points has no effect, as " + Quote(input) + " gives " + ToString(points.spec));
  }
  LUTD_ASSIGN_OR_RETURN(
      const Tensor result,
      client.Interp({arguments.table, points.view(), arguments.method, arguments.dtype,
                     arguments.scale_points, arguments.scale_result}));
  return Emit(arguments, result, LinesFor(points.spec, result.spec.shape));
}

absl::Status ListCommand(const Client& client, const Arguments& arguments) {
  return Print(arguments, client.List());
}

absl::Status StatusCommand(const Client& client, const Arguments& arguments) {
  return Print(arguments, client.Status());
}

}  // namespace lutd::lutctl
