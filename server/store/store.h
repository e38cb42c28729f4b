// The authority on which transactions happened, and in what order.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace lutd {

struct Change {
  enum class Kind : uint8_t { kPut, kDelete };

  Kind kind;
  std::string name;
  std::optional<uint64_t> if_generation;  // The table's, where 0 means that it is absent.
};

// The engine makes one call at a time.
class Store {
 public:
  virtual ~Store() = default;

  // Generations are comparable only while this stays the same.
  virtual std::string catalog_id() const = 0;

  // Accepts all of the changes, which name different tables, or none. Returns the new generation.
  virtual absl::StatusOr<uint64_t> Commit(std::span<const Change> changes) = 0;
};

}  // namespace lutd
