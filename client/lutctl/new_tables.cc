#include "client/lutctl/new_tables.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/formats/file_io.h"
#include "client/formats/lines.h"
#include "client/formats/numbers.h"
#include "client/lutctl/inputs.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/schemas.h"
#include "common/tensors.h"

namespace lutd::lutctl {
namespace {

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

// Takes numbers with commas between them. Returns none for any other word, which names a file.
std::vector<formats::Number> ParseNumbers(const std::string& word) {
  std::vector<formats::Number> numbers;
  for (const std::string& part : std::vector<std::string>(absl::StrSplit(word, ','))) {
    const std::optional<formats::Number> number = formats::ParseNumber(formats::Trim(part));
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

// Text has no dtype of its own, so it gets the one that quantising needs.
std::optional<DType> DTypeFor(const TableFile& file, const Arguments& arguments) {
  if (arguments.dtype || !formats::IsText(file.source.path)) return arguments.dtype;
  const std::string name = file.name.value_or(std::filesystem::path(file.source.path).stem());
  const TableFlags& flags = arguments.table_flags;
  if (flags.quantize.Or(name, {}) != Quantization::kNone) return DType::kFloat32;
  if (flags.packed.Or(name, {}) != Quantization::kNone) return DType::kUint8;
  return std::nullopt;
}

absl::StatusOr<std::vector<NamedTensor>> ReadTableFile(const TableFile& file,
                                                       const Arguments& arguments) {
  formats::Source source = file.source;
  std::error_code ignored;
  // A checkpoint's tensor that holds keys or a default row is not a table too.
  for (const std::string& word : FilesOf(arguments.table_flags)) {
    const formats::Source part = ParseInput(word);
    if (part.tensor && std::filesystem::equivalent(part.path, source.path, ignored)) {
      source.except.push_back(*part.tensor);
    }
  }
  const ReadOptions options{.dtype = DTypeFor(file, arguments),
                            .axes = formats::IsText(source.path) ? arguments.axes : 0,
                            .text = arguments.text.For(source.path)};
  const auto wanted = file.name ? formats::Wanted::kOneTable : formats::Wanted::kTables;
  absl::StatusOr<std::vector<NamedTensor>> read = Read(source, options, wanted);
  if (absl::IsNotFound(read.status()) && !file.name && !formats::FormatOf(source.path) &&
      arguments.table_flags.keys.others) {
    return absl::NotFoundError(absl::StrCat(
        read.status().message(), "; for a table of keys alone, give only --keys NAME=FILE"));
  }
  if (!read.ok()) return read;
  NamedTensor& first = read->front();
  if (file.name) first.name = *file.name;
  if (options.axes > 0) {
    LUTD_RETURN_IF_ERROR(
        formats::AboutFile(source.path, MakeLogarithmic(arguments.log_axes, first.grid.axes)));
  }
  return read;
}

absl::StatusOr<std::vector<NewTable>> ReadTableFiles(const Arguments& arguments) {
  std::vector<NewTable> tables;
  std::map<std::string, std::string> paths;  // By table.
  for (const TableFile& file : arguments.files) {
    LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read, ReadTableFile(file, arguments));
    const std::string& path = file.source.path;
    for (NamedTensor& table : read) {
      if (const absl::Status named = CheckName(table.name); !file.name && !named.ok()) {
        return Invalid(named.message(), "; give it one with NAME=FILE");
      }
      if (const auto [other, is_new] = paths.emplace(table.name, path); !is_new) {
        return Invalid("table ", Quote(table.name), " is given twice, by ", Quote(other->second),
                       " and by ", Quote(path), "; name one with NAME=FILE[#TENSOR]");
      }
      tables.push_back({std::move(table)});
    }
  }
  return tables;
}

// Tables of keys alone, which have yet to get their keys and their length.
absl::StatusOr<std::vector<NewTable>> TablesWithoutRows(const PerTable<std::string>& keys) {
  std::vector<NewTable> tables;
  if (keys.others) {
    const formats::Source source = ParseInput(*keys.others);
    const std::string name = source.tensor.value_or(std::filesystem::path(source.path).stem());
    if (source.stream != nullptr || !CheckName(name).ok() || keys.by_table.contains(name)) {
      return Invalid(Quote(*keys.others), " needs a table's name of its own: --keys NAME=FILE");
    }
    tables.emplace_back().name = name;
  }
  for (const auto& entry : keys.by_table) tables.emplace_back().name = entry.first;
  return tables;
}

absl::StatusOr<Tensor> ReadKeys(const std::string& word, const TextFlags& flags) {
  LUTD_ASSIGN_OR_RETURN(Tensor keys, ReadIndices(word, flags, formats::AsKeys::kDistinct));
  Shape& shape = keys.spec.shape;
  if (!IsInteger(keys.spec.dtype) ||
      std::ranges::count_if(shape, [](uint64_t size) { return size != 1; }) > 1) {
    return Invalid(Quote(word), ": keys are a list of integers, and these are ",
                   ToString(keys.spec),
                   IsReal(keys.spec.dtype) ? ", which may have lost digits" : "");
  }
  shape = {keys.spec.elements()};
  return keys;
}

absl::Status SetKeys(const std::string& word, const Tensor& keys, NewTable& table) {
  if (table.keys) {
    return Invalid("it has keys from both --keys and --key-column; for a column of the keys' ",
                   "own file, say --key-column FILE=COLUMN");
  }
  LUTD_RETURN_IF_ERROR(CheckTableSpec(table.tensor.spec));
  const uint64_t rows = table.tensor.spec.shape[0];
  const uint64_t count = keys.spec.shape[0];
  if (count != rows) {
    return Invalid("it has ", rows, " rows, and ", Quote(word), " has ", count, " keys",
                   count == rows + 1 && formats::IsText(ParseInput(word).path)
                       ? "; if the first is a heading, say --header FILE=yes"
                       : "");
  }
  table.keys = keys;
  return CheckLabels(table, keys, "--keys");
}

absl::Status SetQuantization(const TableFlags& flags, NewTable& table) {
  const Quantization quantize = flags.quantize.Or(table.name, {});
  table.quantization = flags.packed.Or(table.name, {});
  if (quantize != Quantization::kNone) {
    const TensorSpec& spec = table.tensor.spec;
    if (table.quantization != Quantization::kNone) {
      return Invalid("--quantize is for floats and --packed for packed rows, and it has both");
    }
    if (spec.shape.size() != 2 || !IsReal(spec.dtype)) {
      return Invalid("--quantize takes a matrix of floats, and this is ", ToString(spec),
                     spec.dtype == DType::kUint8 ? "; for rows that are packed, say --packed" : "");
    }
    LUTD_ASSIGN_OR_RETURN(table.tensor, Quantize(table.tensor.view(), quantize));
    table.quantization = quantize;
  }
  if (table.quantization == Quantization::kNone) return absl::OkStatus();
  LUTD_RETURN_IF_ERROR(CheckTableSpec(table.tensor.spec));
  return CheckSchema(table.tensor.spec, table.schema());
}

absl::StatusOr<RowsRead> ReadDefault(const std::string& word, const TextFlags& flags,
                                     const NewTable& table) {
  const std::vector<formats::Number> numbers = ParseNumbers(word);
  if (numbers.empty()) {
    const formats::Source source = ParseInput(word);
    TextOptions text = flags.For(source.path);
    text.key_column.reset();
    return ReadRowsFor(table.tensor.spec, table.schema(), source, text);
  }
  RowsRead row{
      .read = {}, .table = DecodedSpec(table.tensor.spec, table.schema()), .was_text = true};
  const DType dtype = row.table.dtype;
  if (!formats::HoldsOneNumber(dtype)) {
    return Invalid("give a row of ", ToString(row.table), " as a .npy file");
  }
  Tensor& values = row.read.tensor;
  values = {{dtype, {numbers.size()}}, std::vector<std::byte>(numbers.size() * SizeOf(dtype))};
  for (size_t i = 0; i < numbers.size(); ++i) {
    const formats::Fit fit = formats::Encode(numbers[i], dtype, &values.bytes[i * SizeOf(dtype)]);
    if (fit == formats::Fit::kRoundsToZero) Warn("--default: " + formats::RoundedToZero(1, dtype));
    if (fit == formats::Fit::kDoesNotFit) {
      return Invalid(Quote(word), " ", formats::WhyNot(numbers[i], dtype),
                     "; --dtype gives the table another");
    }
  }
  return row;
}

absl::Status SetDefault(const std::string& word, const TextFlags& flags, NewTable& table) {
  if (!table.keys) return Invalid("it is for absent keys, and needs --keys or --key-column");
  if (table.tensor.spec.row_bytes() == 0) return Invalid("a table of keys alone has no rows");
  LUTD_ASSIGN_OR_RETURN(RowsRead given, ReadDefault(word, flags, table));
  Tensor& row = given.read.tensor;
  const Shape shape(given.table.shape.begin() + 1, given.table.shape.end());
  const uint64_t elements = TensorSpec{.shape = shape}.elements();
  given.table.shape[0] = 1;
  const bool is_packed = table.quantization != Quantization::kNone && !IsReal(row.spec.dtype);
  if (row.spec.elements() == 1 && !is_packed) {  // One value fills the row.
    const std::vector<std::byte> value = row.bytes;
    for (uint64_t i = 1; i < elements; ++i)
      row.bytes.insert(row.bytes.end(), value.begin(), value.end());
  } else if (given.was_text ? row.spec.elements() != elements
                            : row.spec.shape != shape && row.spec.shape != given.table.shape) {
    return Invalid("a row is ", ToString({row.spec.dtype, shape, row.spec.record}), ", and ",
                   Quote(word), " is ", ToString(row.spec));
  }
  row.spec.shape = shape;
  table.default_row = std::move(row);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<NewTable>> ReadNewTables(const Arguments& arguments) {
  const TableFlags& flags = arguments.table_flags;
  const bool are_keys_alone = arguments.files.empty();
  LUTD_ASSIGN_OR_RETURN(std::vector<NewTable> tables,
                        are_keys_alone ? TablesWithoutRows(flags.keys) : ReadTableFiles(arguments));
  std::vector<std::string> names(tables.size());
  std::ranges::transform(tables, names.begin(), &NewTable::name);
  LUTD_RETURN_IF_ERROR(CheckNamedTables(arguments.conditions, flags, names));

  std::map<std::string, Tensor> keys_by_file;  // Several tables may share one.
  const auto complete = [&](NewTable& table) -> absl::Status {
    if (const std::string* const word = flags.keys.For(table.name)) {
      const auto [keys, is_new] = keys_by_file.try_emplace(*word);
      if (is_new) {
        LUTD_ASSIGN_OR_RETURN(keys->second, ReadKeys(*word, arguments.text));
      }
      if (are_keys_alone) table.tensor.spec = EmptyRows(keys->second.spec.shape[0]).spec;
      LUTD_RETURN_IF_ERROR(SetKeys(*word, keys->second, table));
    }
    LUTD_RETURN_IF_ERROR(SetQuantization(flags, table));
    const std::string* const word = flags.default_rows.For(table.name);
    if (word == nullptr) return absl::OkStatus();
    return WithPrefix(SetDefault(*word, arguments.text, table), "--default: ");
  };
  const bool has_flag_for_all = flags.keys.others || flags.default_rows.others ||
                                flags.quantize.others || flags.packed.others;
  const char* const advice = tables.size() > 1 && has_flag_for_all && !are_keys_alone
                                 ? "; a flag is for every table, unless its value starts with NAME="
                                 : "";
  for (NewTable& table : tables) {
    const absl::Status status = AboutTable(table.name, complete(table));
    if (!status.ok()) return absl::Status(status.code(), absl::StrCat(status.message(), advice));
  }
  return tables;
}

std::vector<std::string> FilesOf(const TableFlags& flags) {
  std::vector<std::string> words;
  const auto add = [&](const PerTable<std::string>& flag) {
    if (flag.others) words.push_back(*flag.others);
    for (const auto& entry : flag.by_table) words.push_back(entry.second);
  };
  add(flags.default_rows);
  std::erase_if(words, [](const std::string& word) { return !ParseNumbers(word).empty(); });
  add(flags.keys);
  return words;
}

}  // namespace lutd::lutctl
