// Tables in files: .npy, .npz, .safetensors or an index of them, .cube, and CSV or other text.
// docs/files.md has the rules.
//
//   absl::StatusOr<lutd::FileContents> file = lutd::ReadTensors("look.cube");
//   const lutd::NamedTensor& look = file->tensors.front();
//   client.Put(look.name, look.tensor.view(), look.grid);
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd {

// How a text file is laid out. What is not set is taken from the file, and a file that could be
// read in two ways is refused. Errors name these members as lutctl's flags, such as --header.
struct TextOptions {
  // The heading's line, from 1; all above it is left out. 0 says that there is no heading.
  std::optional<uint64_t> header = std::nullopt;
  // A space stands for any run of spaces and tabs.
  std::optional<char> delimiter = std::nullopt;
  // '.' or ','. With it, numbers may have thousands separators.
  std::optional<char> decimal = std::nullopt;
  // Reads only these, in this order: headings, numbers from 1, or ranges such as "2-4" and "2-".
  std::vector<std::string> columns = {};
  // The column that holds a key for each row, by heading or number. It is not among the values.
  std::optional<std::string> key_column = std::nullopt;
};

struct ReadOptions {
  // Converts to this. Fractions round to a floating-point dtype; any other change is an error.
  std::optional<DType> dtype = std::nullopt;
  // Takes this many of a text file's first columns as the coordinates of a grid. With 2, the file
  // may also be a matrix that has its knots in the first column and the first row.
  uint32_t axes = 0;
  // Reads only this tensor of a .safetensors file, of an index of them, or of an .npz file.
  std::optional<std::string> tensor = std::nullopt;
  // Files of other formats ignore it.
  TextOptions text = {};
};

struct NamedTensor {
  std::string name;  // Its own in a file that names its tensors, and otherwise the file's stem.
  Tensor tensor;
  Grid grid = {};
  // From a `key_column`: int64, or uint64 if one needs that. If the file has no other column,
  // `tensor` has rows of no bytes.
  std::optional<Tensor> keys = std::nullopt;
  // The row labels that were left out, if they are integers that do not just count the rows.
  std::optional<Tensor> labels = std::nullopt;
};

struct FileContents {
  std::vector<NamedTensor> tensors;        // At least one.
  std::vector<std::string> warnings = {};  // For the user: what was filled in, left out or assumed.
};

// The extension picks the format, in any letter case. A file with none that is known is read as
// .npy if it starts like one, and otherwise as text.
absl::StatusOr<FileContents> ReadTensors(const std::filesystem::path& path,
                                         const ReadOptions& options = {});

// The extension picks the format: .npy, .safetensors, .cube, .csv, .tsv or .txt. Only .safetensors
// keeps `name`, and only .cube keeps `grid`. After any error, the file is left as it was.
absl::Status WriteTensor(const std::filesystem::path& path, const std::string& name,
                         const TensorView& tensor, const Grid& grid = {});

}  // namespace lutd
