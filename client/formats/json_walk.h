// Reads JSON from a stream without building its tree, which can take 40 times the text's size.
#pragma once

#include <cstdint>
#include <istream>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace lutd::formats {

using Json = nlohmann::json;

// The keys that lead to a value, with an empty one for each array on the way.
using JsonPath = std::span<const std::string>;

// An object or array is visited as an empty one, and then its contents are.
using JsonVisitor = absl::FunctionRef<absl::Status(JsonPath path, const Json& value)>;

// Visits the contents of the object in the next `size_bytes` of the file, until there is an error.
// Errors call the text `what`.
absl::Status WalkJsonObject(std::istream& file, uint64_t size_bytes, const char* what,
                            JsonVisitor visit);

}  // namespace lutd::formats
