// Reads the files that lutctl's commands are given, and shows their warnings.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "client/lutctl/text_flags.h"
#include "lutd/schema.h"

namespace lutd::lutctl {

void Warn(const std::string& warning);

// Takes the arguments of formats::ReadSource.
absl::StatusOr<std::vector<NamedTensor>> Read(const formats::Source& source,
                                              const ReadOptions& options, formats::Wanted wanted,
                                              formats::TextInput* text_input = nullptr);

// Reads a lookup's input. Text has no dtype, so it is read as `text_dtype`. It has no rank either:
// a `text_rank` of 1 flattens a single line, and 2 makes each line of a single column a bag.
absl::StatusOr<Tensor> ReadInput(const std::string& word, const TextFlags& flags, DType text_dtype,
                                 int text_rank = 0);

// Reads indices, or the key column of a file of them. `text_rank` is as for ReadInput.
absl::StatusOr<Tensor> ReadIndices(const std::string& word, const TextFlags& flags,
                                   formats::AsKeys as_keys, int text_rank = 0);

// Reads rows for a table whose stored rows are `table`, and converts them to its dtype. If it is
// quantised, they become float32, unless they are uint8 and so packed already. Text has only lines
// and columns, so the caller is told of it.
struct RowsRead {
  NamedTensor read;
  TensorSpec table;  // As the rows have it: decoded, unless they are packed.
  bool was_text = false;
};
absl::StatusOr<RowsRead> ReadRowsFor(const TensorSpec& table, const Schema& schema,
                                     const formats::Source& source, const TextOptions& text);

// Refuses rows that would go to other indices or keys than their labels name. Labels that name none
// of those count something else, such as the rows of a frame before it was filtered.
absl::Status CheckLabels(const NamedTensor& rows, const Tensor& indices, const std::string& flag);

struct Points {
  Tensor tensor;
  bool was_text = false;
  bool was_png = false;
  std::vector<std::string> coordinates = {};  // From the heading of a text file.
};

// Reads an interp's input. Text is read as float64, so that whole numbers are not taken for pixels.
absl::StatusOr<Points> ReadPoints(const std::string& word, const TextFlags& flags);

}  // namespace lutd::lutctl
