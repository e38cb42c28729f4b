// The reader and the writer of each format. Their errors and warnings leave the file's name out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <optional>
#include <string>
#include <vector>

#include "lutd/files.h"

namespace lutd::formats {

// The text formats come last, from kCsv on.
enum class FileFormat : uint8_t { kNpy, kSafetensors, kCube, kCsv, kTsv, kTxt };

inline constexpr const char* kExtensions = ".npy, .safetensors, .cube, .csv, .tsv or .txt";

// Goes by the extension, and returns nothing for an unknown one.
std::optional<FileFormat> FormatOf(const std::filesystem::path& path);

// An unknown extension counts as text.
bool IsText(const std::filesystem::path& path);

// A command line's FILE or FILE#TENSOR.
struct Source {
  std::string path;
  std::optional<std::string> tensor = std::nullopt;
};
Source ParseSource(const std::string& word);

// The dtype to read a file as if it turns out to be text, and whether it did.
struct TextInput {
  DType dtype;
  bool was_text = false;
};

// Like ReadTensors, and names the file in errors. With `only_one`, several tensors are an error.
absl::StatusOr<FileContents> ReadSource(const Source& source, ReadOptions options, bool only_one,
                                        TextInput* text_input = nullptr);

// Returns what of a table would not come back from a file of that name, such as "its grid".
std::vector<std::string> PartsLost(const std::filesystem::path& path, const TensorSpec& spec,
                                   const Grid& grid);

// Reserves memory ahead of the data only if the header claims at most `max_reserved_bytes`.
absl::StatusOr<Tensor> ParseNpy(std::istream& file, uint64_t max_reserved_bytes);

// `file` must be able to seek.
absl::StatusOr<FileContents> ParseSafetensors(std::istream& file,
                                              const std::optional<std::string>& only);
absl::StatusOr<FileContents> ParseCube(std::string bytes);
absl::StatusOr<FileContents> ParseCsv(std::string bytes, const ReadOptions& options);

// These take a tensor whose bytes match its spec.
absl::Status WriteSafetensors(const std::filesystem::path& path, const std::string& name,
                              const TensorView& tensor);
absl::Status WriteCube(const std::filesystem::path& path, const TensorView& tensor,
                       const Grid& grid);
absl::Status WriteCsv(const std::filesystem::path& path, const TensorView& tensor, char separator);

}  // namespace lutd::formats
