// Makes the tables of a put from its files and flags.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/lutctl/commands.h"
#include "lutd/files.h"
#include "lutd/schema.h"

namespace lutd::lutctl {

struct NewTable : NamedTensor {
  Schema schema() const {
    return {keys ? std::optional(keys->spec.dtype) : std::nullopt, default_row.has_value(),
            quantization};
  }

  std::optional<Tensor> default_row = std::nullopt;
  Quantization quantization = Quantization::kNone;  // With one, `tensor` is packed.
};

absl::StatusOr<std::vector<NewTable>> ReadNewTables(const Arguments& arguments);

// The files that the flags of a put name.
std::vector<std::string> FilesOf(const TableFlags& flags);

}  // namespace lutd::lutctl
