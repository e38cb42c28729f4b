#include "lutd/files.h"

#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/archive.h"
#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "client/formats/lines.h"
#include "client/formats/npy_header.h"
#include "client/formats/numbers.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "lutd/npy.h"

namespace lutd::formats {
namespace {

absl::StatusOr<std::unique_ptr<Archive>> OpenArchive(FileFormat format, std::istream& file,
                                                     const std::filesystem::path& path) {
  if (format == FileFormat::kNpz) return OpenNpz(path);
  if (format == FileFormat::kShardIndex) return OpenShards(file, path);
  return OpenSafetensors(file);
}

// For a file that is not plain text. If its name suggests that it is, --columns was meant for it.
absl::Status CheckNoColumns(const std::filesystem::path& path, const ReadOptions& options) {
  const bool picks = !options.text.columns.empty() || options.text.key_column;
  if (options.axes == 0 && (!picks || !IsText(path))) return absl::OkStatus();
  return Invalid("only a text file's columns can be ",
                 options.axes > 0 ? "read as coordinates" : "picked");
}

absl::StatusOr<FileContents> Parse(const Source& source, ReadOptions options, Wanted wanted,
                                   TextInput* text_input) {
  const std::filesystem::path path = source.path;
  std::ifstream opened;
  if (source.stream == nullptr) opened.open(path, std::ios::binary);
  if (!opened) return LastSystemError();
  std::istream& file = source.stream == nullptr ? opened : *source.stream;
  const bool starts_like_npy = file.peek() == kNpyFirstByte;
  if (file.bad()) return LastSystemError();
  const FileFormat format =
      FormatOf(path).value_or(starts_like_npy ? FileFormat::kNpy : FileFormat::kTxt);
  if (format == FileFormat::kPng) return Invalid("only `lutctl interp` reads a PNG, as its points");
  if (format < FileFormat::kCsv) LUTD_RETURN_IF_ERROR(CheckNoColumns(path, options));
  if (HasNamedTensors(path)) {
    LUTD_ASSIGN_OR_RETURN(const std::unique_ptr<Archive> archive, OpenArchive(format, file, path));
    return ReadArchive(*archive, source, wanted);
  }
  if (source.tensor) return Invalid("only .safetensors, .npz and an index have named tensors");
  if (format == FileFormat::kNpy) {
    FileContents contents;
    LUTD_ASSIGN_OR_RETURN(contents.tensors.emplace_back().tensor, ParseNpy(file, SizeOfFile(path)));
    return contents;
  }
  LUTD_ASSIGN_OR_RETURN(const std::string text, ReadText(file, SizeOfFile(path)));
  if (format == FileFormat::kCube ||
      (format == FileFormat::kTxt && !options.text.header && StartsLikeCube(text))) {
    LUTD_RETURN_IF_ERROR(CheckNoColumns(path, options));
    return ParseCube(text);
  }
  if (text_input == nullptr) return ParseCsv(text, options);
  text_input->was_text = true;
  options.dtype = text_input->dtype;
  return text_input->as_keys == AsKeys::kNo ? ParseCsv(text, options, text_input)
                                            : ParseCsvKeys(text, options.text, text_input->as_keys);
}

// NumPy saves the types of ml_dtypes as raw bytes, so only the user can say which they are.
// Returns the dtype that the tensor's bytes would suit, if it has such bytes.
std::optional<DType> UnnamedFloat(const TensorSpec& spec) {
  const std::string& descr = spec.record.description;
  if (descr == "'<V2'" || descr == "'|V2'") return DType::kBfloat16;
  if (descr == "'<V1'" || descr == "'|V1'") return DType::kFloat8E4M3;
  return std::nullopt;
}

absl::Status TakeDtype(Tensor& tensor, std::optional<DType> dtype,
                       std::vector<std::string>& warnings) {
  if (const std::optional<DType> likely = UnnamedFloat(tensor.spec)) {
    const std::string advice = absl::StrCat(ToString(tensor.spec), " is raw bytes; if they are ",
                                            std::string(NameOf(*likely)), ", put it with --dtype ",
                                            std::string(NameOf(*likely)));
    // Plain NumPy gives raw bytes no byte order.
    if (!dtype && tensor.spec.record.description[1] == '<') warnings.push_back(advice);
    if (!dtype) return absl::OkStatus();
    if (!IsNarrowFloat(*dtype) || *dtype == DType::kFloat16 || SizeOf(*dtype) != SizeOf(*likely)) {
      return Invalid(advice);
    }
    tensor.spec = {*dtype, tensor.spec.shape};
  }
  if (!dtype || tensor.spec.dtype == *dtype) return absl::OkStatus();
  LUTD_ASSIGN_OR_RETURN(tensor, Convert(tensor, *dtype, warnings));
  return absl::OkStatus();
}

// Parses the file, names its tensors, and converts them to the dtype in `options`.
absl::StatusOr<FileContents> Read(const Source& source, const ReadOptions& options, Wanted wanted,
                                  TextInput* text_input) {
  LUTD_ASSIGN_OR_RETURN(FileContents contents, Parse(source, options, wanted, text_input));
  const bool has_names = HasNamedTensors(source.path);
  for (auto& [name, tensor, grid, keys, labels] : contents.tensors) {
    if (!has_names) name = std::filesystem::path(source.path).stem();
    if (keys && tensor.bytes.empty()) continue;  // Keys alone have no values to convert.
    const absl::Status taken = TakeDtype(tensor, options.dtype, contents.warnings);
    LUTD_RETURN_IF_ERROR(has_names ? WithPrefix(taken, "tensor ", Quote(name), ": ") : taken);
  }
  for (std::string& warning : contents.warnings) {
    warning = absl::StrCat(Quote(source.path), ": ", warning);
  }
  return contents;
}

absl::Status Write(const std::filesystem::path& path, const std::string& name,
                   const TensorView& tensor, const Grid& grid) {
  const std::optional<FileFormat> format = FormatOf(path);
  if (!IsWritable(path)) return Invalid("its name must end in ", kExtensions);
  LUTD_RETURN_IF_ERROR(CheckLength(tensor.spec, tensor.bytes.size()));
  if (format == FileFormat::kSafetensors) return WriteSafetensors(path, name, tensor);
  if (format == FileFormat::kCube) return WriteCube(path, tensor, grid);
  return WriteCsv(path, tensor);
}

}  // namespace

std::optional<FileFormat> FormatOf(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  if (extension == ".npy") return FileFormat::kNpy;
  if (extension == ".safetensors") return FileFormat::kSafetensors;
  if (extension == ".npz") return FileFormat::kNpz;
  if (extension == ".json") return FileFormat::kShardIndex;
  if (extension == ".png") return FileFormat::kPng;
  if (extension == ".cube") return FileFormat::kCube;
  if (extension == ".csv") return FileFormat::kCsv;
  if (extension == ".tsv") return FileFormat::kTsv;
  if (extension == ".txt") return FileFormat::kTxt;
  return std::nullopt;
}

bool IsText(const std::filesystem::path& path) {
  return FormatOf(path).value_or(FileFormat::kTxt) >= FileFormat::kCsv;
}

bool IsWritable(const std::filesystem::path& path) {
  const std::optional<FileFormat> format = FormatOf(path);
  return format && format != FileFormat::kNpz && format != FileFormat::kShardIndex &&
         format != FileFormat::kPng;
}

bool HasNamedTensors(const std::filesystem::path& path) {
  const std::optional<FileFormat> format = FormatOf(path);
  return format == FileFormat::kSafetensors || format == FileFormat::kNpz ||
         format == FileFormat::kShardIndex;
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
  const auto has_name = [](const Axis& axis) { return !axis.name.empty(); };
  if (is_cube && std::ranges::any_of(grid.axes, has_name)) lost.emplace_back("its axes' names");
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
  // A '#' names a tensor only after a file that has names. Elsewhere it is part of the path.
  for (size_t at = word.find('#'); at != std::string::npos; at = word.find('#', at + 1)) {
    const std::string path = word.substr(0, at);
    if (HasNamedTensors(path)) return {path, word.substr(at + 1)};
  }
  return {word};
}

absl::StatusOr<FileContents> ReadSource(const Source& source, const ReadOptions& options,
                                        Wanted wanted, TextInput* text_input) {
  absl::StatusOr<FileContents> contents = Read(source, options, wanted, text_input);
  if (!contents.ok()) return AboutFile(source.path, contents.status());
  return contents;
}

}  // namespace lutd::formats

namespace lutd {

absl::StatusOr<FileContents> ReadTensors(const std::filesystem::path& path,
                                         const ReadOptions& options) {
  return formats::ReadSource({path, options.tensor}, options, formats::Wanted::kAll);
}

absl::Status WriteTensor(const std::filesystem::path& path, const std::string& name,
                         const TensorView& tensor, const Grid& grid) {
  if (formats::FormatOf(path) == formats::FileFormat::kNpy) return WriteNpy(path, tensor);
  return formats::AboutFile(path, formats::Write(path, name, tensor, grid));
}

}  // namespace lutd
