#include "client/lutctl/inputs.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "common/macros.h"

namespace lutd::lutctl {

void Warn(const std::string& warning) { std::cerr << "lutctl: warning: " << warning << '\n'; }

absl::StatusOr<std::vector<NamedTensor>> Read(const formats::Source& source,
                                              const ReadOptions& options, bool only_one,
                                              formats::TextInput* text_input) {
  LUTD_ASSIGN_OR_RETURN(FileContents contents, ReadSource(source, options, only_one, text_input));
  std::ranges::for_each(contents.warnings, Warn);
  return std::move(contents.tensors);
}

absl::StatusOr<Tensor> ReadInput(const std::string& word, DType text_dtype, int text_rank) {
  formats::TextInput text_input{text_dtype};
  LUTD_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors,
                        Read(formats::ParseSource(word), {}, true, &text_input));
  Shape& shape = tensors[0].tensor.spec.shape;
  if (text_input.was_text && text_rank == 1 && shape.size() == 2 && shape[0] == 1)
    shape = {shape[1]};
  if (text_input.was_text && text_rank == 2 && shape.size() == 1) shape.push_back(1);
  return std::move(tensors[0].tensor);
}

}  // namespace lutd::lutctl
