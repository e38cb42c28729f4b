// The reader and the writer of each format. Their errors and warnings leave the file's name out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lutd/files.h"

namespace lutd::formats {

// The text formats come last, from kCsv on.
enum class FileFormat : uint8_t {
  kNpy,
  kSafetensors,
  kNpz,
  kShardIndex,
  kPng,
  kCube,
  kCsv,
  kTsv,
  kTxt
};

// Of the files that WriteTensor writes.
inline constexpr const char* kExtensions = ".npy, .safetensors, .cube, .csv, .tsv or .txt";

// Goes by the extension, and returns nothing for an unknown one.
std::optional<FileFormat> FormatOf(const std::filesystem::path& path);

// An unknown extension counts as text.
bool IsText(const std::filesystem::path& path);
bool IsWritable(const std::filesystem::path& path);
bool HasNamedTensors(const std::filesystem::path& path);

// A command line's FILE or FILE#TENSOR.
struct Source {
  std::string path;
  std::optional<std::string> tensor = std::nullopt;
  std::istream* stream = nullptr;        // If set, it is read in place of opening `path`.
  std::vector<std::string> except = {};  // Tensors to pass over, unless `tensor` names one.
};
Source ParseSource(const std::string& word);

// Keys in text are int64, or uint64 if one needs that. One that may have lost digits is refused.
enum class AsKeys : uint8_t { kNo, kYes, kDistinct };

// How to read a file that is no table if it turns out to be text, and whether it did.
struct TextInput {
  DType dtype;
  AsKeys as_keys = AsKeys::kNo;  // In place of `dtype`. With a key column, only that is read.
  bool was_text = false;
  std::vector<std::string> coordinates = {};  // Its headings, as InterpRequest takes them.
};

// What to take from a file with named tensors, if the source picks none.
enum class Wanted : uint8_t {
  kAll,       // Those whose dtype and rank lutd can hold.
  kTables,    // Those that can be tables under their own names.
  kOne,       // Several are an error.
  kOneTable,  // Likewise, but scalars do not count.
};

// Like ReadTensors, and names the file in errors.
absl::StatusOr<FileContents> ReadSource(const Source& source, const ReadOptions& options,
                                        Wanted wanted, TextInput* text_input = nullptr);

// Returns what of a table would not come back from a file of that name, such as "its grid".
std::vector<std::string> PartsLost(const std::filesystem::path& path, const TensorSpec& spec,
                                   const Grid& grid);

// Reserves memory ahead of the data only if the header claims at most `max_reserved_bytes`.
absl::StatusOr<Tensor> ParseNpy(std::istream& file, uint64_t max_reserved_bytes);

// These take what ReadText gives.
bool StartsLikeCube(std::string_view text);
absl::StatusOr<FileContents> ParseCube(std::string_view text);
absl::StatusOr<FileContents> ParseCsv(std::string_view text, const ReadOptions& options,
                                      TextInput* input = nullptr);
absl::StatusOr<FileContents> ParseCsvKeys(std::string_view text, TextOptions options, AsKeys as);

absl::Status CheckTextOptions(const TextOptions& options);

// These take a tensor whose bytes match its spec.
absl::Status WriteSafetensors(const std::filesystem::path& path, const std::string& name,
                              const TensorView& tensor);
absl::Status WriteCube(const std::filesystem::path& path, const TensorView& tensor,
                       const Grid& grid);
// The extension picks the separator. `keys`, if there are any, become the first column.
absl::Status WriteCsv(const std::filesystem::path& path, const TensorView& tensor,
                      const Tensor* keys = nullptr);

}  // namespace lutd::formats
