#include "client/lutctl/inputs.h"

#include <algorithm>
#include <fstream>
#include <iostream>
#include <utility>

#include "client/formats/file_io.h"
#include "client/formats/numbers.h"
#include "client/formats/png_file.h"
#include "client/lutctl/arguments.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/numbers.h"

namespace lutd::lutctl {
namespace {

absl::StatusOr<Tensor> ReadWithRank(const std::string& word, const TextOptions& text,
                                    formats::TextInput input, int text_rank) {
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors,
                        Read(ParseInput(word), {.text = text}, formats::Wanted::kOne, &input));
  Shape& shape = tensors[0].tensor.spec.shape;
  if (input.was_text && text_rank == 1 && shape.size() == 2 && shape[0] == 1) shape = {shape[1]};
  if (input.was_text && text_rank == 2 && shape.size() == 1) shape.push_back(1);
  return std::move(tensors[0].tensor);
}

// Each as a sign and a magnitude, so that those of different dtypes can be compared.
std::vector<std::pair<bool, uint64_t>> ValuesOf(const Tensor& integers) {
  const NumberType type = NumberType::Of(integers.spec.dtype);
  std::vector<std::pair<bool, uint64_t>> values(integers.spec.elements());
  for (size_t position = 0; position < values.size(); ++position) {
    const IndexValue value = IndexAt(integers.bytes, type, position);
    values[position] = {value.negative, value.magnitude};
  }
  return values;
}

}  // namespace

void Warn(const std::string& warning) { std::cerr << "lutctl: warning: " << warning << '\n'; }

absl::StatusOr<std::vector<NamedTensor>> Read(const formats::Source& source,
                                              const ReadOptions& options, formats::Wanted wanted,
                                              formats::TextInput* text_input) {
  LUTD_ASSIGN_OR_RETURN(FileContents contents, ReadSource(source, options, wanted, text_input));
  std::ranges::for_each(contents.warnings, Warn);
  return std::move(contents.tensors);
}

absl::StatusOr<Tensor> ReadInput(const std::string& word, const TextFlags& flags, DType text_dtype,
                                 int text_rank) {
  TextOptions text = flags.For(ParseInput(word).path);
  text.key_column.reset();
  return ReadWithRank(word, text, {text_dtype}, text_rank);
}

absl::StatusOr<Tensor> ReadIndices(const std::string& word, const TextFlags& flags,
                                   formats::AsKeys as_keys, int text_rank) {
  const TextOptions text = flags.For(ParseInput(word).path);
  return ReadWithRank(
      word, text,
      {DType::kInt64, text.key_column ? std::max(as_keys, formats::AsKeys::kYes) : as_keys},
      text_rank);
}

absl::StatusOr<RowsRead> ReadRowsFor(const TensorSpec& table, const Schema& schema,
                                     const formats::Source& source, const TextOptions& text) {
  const bool is_quantized = schema.quantization != Quantization::kNone;
  RowsRead rows{.read = {}, .table = DecodedSpec(table, schema)};
  const DType dtype = rows.table.dtype;
  formats::TextInput input{formats::HoldsOneNumber(dtype) ? dtype : DType::kFloat64};
  ReadOptions options{.text = text};
  if (formats::HoldsOneNumber(dtype) && !is_quantized) options.dtype = dtype;
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read,
                        Read(source, options, formats::Wanted::kOne, &input));
  rows.read = std::move(read[0]);
  rows.was_text = input.was_text;
  Tensor& tensor = rows.read.tensor;
  if (!is_quantized || IsReal(tensor.spec.dtype)) return rows;
  if (tensor.spec.dtype == DType::kUint8) {
    rows.table = table;
    return rows;
  }
  std::vector<std::string> no_warnings;  // What is not a float does not round to zero.
  absl::StatusOr<Tensor> floats = formats::Convert(tensor, dtype, no_warnings);
  if (!floats.ok()) return formats::AboutFile(source.path, floats.status());
  tensor = *std::move(floats);
  return rows;
}

absl::Status CheckLabels(const NamedTensor& rows, const Tensor& indices, const std::string& flag) {
  if (!rows.labels || !IsInteger(indices.spec.dtype)) return absl::OkStatus();
  auto labels = ValuesOf(*rows.labels);
  const auto given = ValuesOf(indices);
  if (labels == given) return absl::OkStatus();
  std::ranges::sort(labels);
  const auto is_label = [&](const auto& each) { return std::ranges::binary_search(labels, each); };
  if (std::ranges::none_of(given, is_label)) return absl::OkStatus();
  return Invalid("the rows have labels that contradict ", flag, "; to go by the labels, say ",
                 "--key-column 1 in its place, or to go by position, --columns FILE=2-");
}

absl::StatusOr<Points> ReadPoints(const std::string& word, const TextFlags& flags) {
  formats::Source source = ParseInput(word);
  std::ifstream file;
  if (source.stream == nullptr) {
    file.open(source.path, std::ios::binary);
    if (!file) return formats::AboutFile(source.path, formats::LastSystemError());
    source.stream = &file;
  }
  const std::optional<formats::FileFormat> format = formats::FormatOf(source.path);
  if (format ? format == formats::FileFormat::kPng
             : source.stream->peek() == formats::kPngFirstByte) {
    const absl::StatusOr<std::string> bytes = formats::ReadAll(*source.stream);
    absl::StatusOr<Tensor> picture = bytes.ok() ? formats::ParsePng(*bytes) : bytes.status();
    if (!picture.ok()) return formats::AboutFile(source.path, picture.status());
    return Points{.tensor = *std::move(picture), .was_png = true};
  }
  formats::TextInput text{DType::kFloat64};
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> read,
                        Read(source, {.text = flags.For(word)}, formats::Wanted::kOne, &text));
  return Points{.tensor = std::move(read[0].tensor),
                .was_text = text.was_text,
                .coordinates = text.coordinates};
}

}  // namespace lutd::lutctl
