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

namespace lutd {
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
                                   IfText* if_text) {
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
  if (if_text != nullptr) {
    options.dtype = if_text->dtype;
    if_text->was_text = true;
  }
  return ParseCsv(std::move(bytes), options);
}

absl::StatusOr<FileContents> Read(const std::filesystem::path& path, const ReadOptions& options,
                                  IfText* if_text) {
  LUTD_ASSIGN_OR_RETURN(FileContents contents, Parse(path, options, if_text));
  const bool has_names = FormatOf(path) == FileFormat::kSafetensors;
  for (auto& [name, tensor, grid] : contents.tensors) {
    if (!has_names) name = path.stem();
    if (!options.dtype || tensor.spec.dtype == *options.dtype) continue;
    absl::StatusOr<Tensor> converted = Convert(tensor, *options.dtype, contents.warnings);
    if (!converted.ok()) {
      if (!has_names) return converted.status();
      return Invalid("tensor ", Quote(name), ": ", converted.status().message());
    }
    tensor = *std::move(converted);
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

absl::StatusOr<FileContents> ReadTensors(const std::filesystem::path& path,
                                         const ReadOptions& options) {
  return ReadTensors(path, options, nullptr);
}

absl::StatusOr<FileContents> ReadTensors(const std::filesystem::path& path,
                                         const ReadOptions& options, IfText* if_text) {
  absl::StatusOr<FileContents> contents = Read(path, options, if_text);
  if (!contents.ok()) return AboutFile(path, contents.status());
  return contents;
}

absl::Status WriteTensor(const std::filesystem::path& path, const std::string& name,
                         const TensorView& tensor, const Grid& grid) {
  if (FormatOf(path) == FileFormat::kNpy) return WriteNpy(path, tensor);
  return AboutFile(path, Write(path, name, tensor, grid));
}

}  // namespace lutd
