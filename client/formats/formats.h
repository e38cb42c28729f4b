// The reader and the writer of each format. Their errors and warnings leave the file's name out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

#include "lutd/files.h"

namespace lutd {

// Those of text come last.
enum class FileFormat : uint8_t { kNpy, kSafetensors, kCube, kCsv, kTsv, kTxt };

inline constexpr const char* kExtensions = ".npy, .safetensors, .cube, .csv, .tsv or .txt";

// Null for an unknown extension.
std::optional<FileFormat> FormatOf(const std::filesystem::path& path);

// An unknown extension counts as text.
bool IsText(const std::filesystem::path& path);

// For a file that may turn out to be text, whatever its name.
struct IfText {
  DType dtype;
  bool was_text = false;
};
absl::StatusOr<FileContents> ReadTensors(const std::filesystem::path& path,
                                         const ReadOptions& options, IfText* if_text);

// No more than `most_bytes` are reserved on the header's word alone.
absl::StatusOr<Tensor> ParseNpy(std::istream& file, uint64_t most_bytes);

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

}  // namespace lutd
