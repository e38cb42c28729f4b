// Reads the files that lutctl's commands are given, and shows their warnings.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "client/lutctl/text_flags.h"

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

struct Points {
  Tensor tensor;
  bool was_text = false;
  bool was_png = false;
  std::vector<std::string> coordinates = {};  // From the heading of a text file.
};

// Reads an interp's input. Text is read as float64, so that whole numbers are not taken for pixels.
absl::StatusOr<Points> ReadPoints(const std::string& word, const TextFlags& flags);

}  // namespace lutd::lutctl
