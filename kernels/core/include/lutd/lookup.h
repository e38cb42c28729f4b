// What a request for lookups says.
#pragma once

#include <cstdint>
#include <optional>

namespace lutd {

// What a gather does with an index outside [0, rows). The numbers are those of
// `lutd.v1.GatherMode`.
enum class GatherMode : uint8_t {
  kRaise = 1,  // -rows to -1 count from the end; any other fails the request.
  kWrap,       // Takes it modulo the number of rows.
  kClip,       // Takes the first or the last row.
  kFill,       // Gives a row of zeros.
};

// Which generation of the catalog a request reads. By default, the current one.
struct Consistency {
  uint64_t min_generation = 0;                           // None older than this.
  std::optional<uint64_t> at_generation = std::nullopt;  // Exactly this one.
};

}  // namespace lutd
