#include "lutd/files.h"

#include <array>
#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/numbers.h"
#include "common/checks.h"
#include "common/macros.h"
#include "lutd/npy.h"

namespace lutd::formats {
namespace {

absl::StatusOr<std::string> ReadAll(std::istream& file) {
  std::string bytes;
  std::array<char, 64 * kKiB> piece;
  while (file) {
    file.read(piece.data(), piece.size());
    bytes.append(piece.data(), file.gcount());
  }
  if (file.bad()) return LastSystemError();
  return bytes;
}

absl::StatusOr<FileContents> Parse(const std::filesystem::path& path, ReadOptions options,
                                   TextInput* text_input) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return LastSystemError();
  const bool starts_like_npy = file.peek() == 0x93;
  if (file.bad()) return LastSystemError();
  const FileFormat format =
      FormatOf(path).value_or(starts_like_npy ? FileFormat::kNpy : FileFormat::kTxt);
  if (options.tensor && format != FileFormat::kSafetensors) {
    return Invalid("only a .safetensors file has named tensors");
  }
  if (options.axes > 0 && format < FileFormat::kCsv) {
    return Invalid("only a text file's columns can be read as coordinates");
  }
  if (format == FileFormat::kSafetensors) return ParseSafetensors(file, options.tensor);
  if (format == FileFormat::kNpy) {
    FileContents contents;
    LUTD_ASSIGN_OR_RETURN(contents.tensors.emplace_back().tensor, ParseNpy(file, SizeOfFile(path)));
    return contents;
  }
  LUTD_ASSIGN_OR_RETURN(std::string bytes, ReadAll(file));
  if (format == FileFormat::kCube) return ParseCube(std::move(bytes));
  if (text_input != nullptr) {
    options.dtype = text_input->dtype;
    text_input->was_text = true;
  }
  return ParseCsv(std::move(bytes), options);
}

// Parses the file, names its tensors, and converts them to the dtype in `options`.
absl::StatusOr<FileContents> Read(const std::filesystem::path& path, const ReadOptions& options,
                                  TextInput* text_input) {
  LUTD_ASSIGN_OR_RETURN(FileContents contents, Parse(path, options, text_input));
  const bool has_names = FormatOf(path) == FileFormat::kSafetensors;
  for (auto& [name, tensor, grid] : contents.tensors) {
    if (!has_names) name = path.stem();
    if (!options.dtype || tensor.spec.dtype == *options.dtype) continue;
    absl::StatusOr<Tensor> converted = Convert(tensor, *options.dtype, contents.warnings);
    if (!converted.ok() && has_names) {
      return Invalid("tensor ", Quote(name), ": ", converted.status().message());
    }
    LUTD_ASSIGN_OR_RETURN(tensor, std::move(converted));
  }
  for (std::string& warning : contents.warnings) {
    warning = absl::StrCat(Quote(path.native()), ": ", warning);
  }
  return contents;
}

absl::Status Write(const std::filesystem::path& path, const std::string& name,
                   const TensorView& tensor, const Grid& grid) {
  const std::optional<FileFormat> format = FormatOf(path);
  if (!format) return Invalid("its name must end in ", kExtensions);
  LUTD_RETURN_IF_ERROR(CheckLength(tensor.spec, tensor.bytes.size()));
  if (format == FileFormat::kSafetensors) return WriteSafetensors(path, name, tensor);
  if (format == FileFormat::kCube) return WriteCube(path, tensor, grid);
  if (format == FileFormat::kCsv) return WriteCsv(path, tensor, ',');
  return WriteCsv(path, tensor, format == FileFormat::kTsv ? '\t' : ' ');
}

}  // namespace

std::optional<FileFormat> FormatOf(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  if (extension == ".npy") return FileFormat::kNpy;
  if (extension == ".safetensors") return FileFormat::kSafetensors;
  if (extension == ".cube") return FileFormat::kCube;
  if (extension == ".csv") return FileFormat::kCsv;
  if (extension == ".tsv") return FileFormat::kTsv;
  if (extension == ".txt") return FileFormat::kTxt;
  return std::nullopt;
}

bool IsText(const std::filesystem::path& path) {
  return FormatOf(path).value_or(FileFormat::kTxt) >= FileFormat::kCsv;
}

std::vector<std::string> PartsLost(const std::filesystem::path& path, const TensorSpec& spec,
                                   const Grid& grid) {
  const std::optional<FileFormat> format = FormatOf(path);
  const DType dtype = spec.dtype;
  const bool is_text = IsText(path);
  const bool is_cube = format == FileFormat::kCube;
  std::vector<std::string> lost;
  if (is_cube ? grid.outside != Outside::kClamp : grid != Grid{}) {
    lost.emplace_back(is_cube || grid.axes.empty() ? "its `outside`" : "its grid");
  }
  if ((format == FileFormat::kNpy && IsNarrowFloat(dtype) && dtype != DType::kFloat16) ||
      (is_cube && dtype != DType::kFloat32) ||
      (is_text && dtype != DType::kInt64 && dtype != DType::kFloat64)) {
    lost.push_back(absl::StrCat("its dtype (", std::string(NameOf(dtype)), ")"));
  }
  if (is_text && (spec.shape.size() > 2 || (spec.shape.size() == 2 && spec.shape[1] == 1))) {
    lost.emplace_back("its shape");
  }
  return lost;
}

Source ParseSource(const std::string& word) {
  // A '#' names a tensor only after ".safetensors". Anywhere else it is part of the file's name.
  for (size_t at = word.find('#'); at != std::string::npos; at = word.find('#', at + 1)) {
    const std::string path = word.substr(0, at);
    if (FormatOf(path) == FileFormat::kSafetensors) return {path, word.substr(at + 1)};
  }
  return {word};
}

absl::StatusOr<FileContents> ReadSource(const Source& source, ReadOptions options, bool only_one,
                                        TextInput* text_input) {
  options.tensor = source.tensor;
  absl::StatusOr<FileContents> contents = Read(source.path, options, text_input);
  if (only_one && contents.ok() && contents->tensors.size() > 1) {
    contents = Invalid("it has ", contents->tensors.size(), " tensors; pick one, as in ",
                       Quote(source.path + "#" + contents->tensors[0].name));
  }
  if (!contents.ok()) return AboutFile(source.path, contents.status());
  return contents;
}

}  // namespace lutd::formats

namespace lutd {

absl::StatusOr<FileContents> ReadTensors(const std::filesystem::path& path,
                                         const ReadOptions& options) {
  return formats::ReadSource({path, options.tensor}, options, /*only_one=*/false);
}

absl::Status WriteTensor(const std::filesystem::path& path, const std::string& name,
                         const TensorView& tensor, const Grid& grid) {
  if (formats::FormatOf(path) == formats::FileFormat::kNpy) return WriteNpy(path, tensor);
  return formats::AboutFile(path, formats::Write(path, name, tensor, grid));
}

}  // namespace lutd
