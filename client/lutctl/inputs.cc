#include "client/lutctl/inputs.h"

#include <algorithm>
#include <fstream>
#include <iostream>
#include <utility>

#include "client/formats/file_io.h"
#include "client/formats/png_file.h"
#include "client/lutctl/arguments.h"
#include "common/macros.h"

namespace lutd::lutctl {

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
  formats::TextInput text_input{text_dtype};
  LUTD_ASSIGN_OR_RETURN(
      std::vector<NamedTensor> tensors,
      Read(ParseInput(word), {.text = flags.For(word)}, formats::Wanted::kOne, &text_input));
  Shape& shape = tensors[0].tensor.spec.shape;
  if (text_input.was_text && text_rank == 1 && shape.size() == 2 && shape[0] == 1)
    shape = {shape[1]};
  if (text_input.was_text && text_rank == 2 && shape.size() == 1) shape.push_back(1);
  return std::move(tensors[0].tensor);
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
