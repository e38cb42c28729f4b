// Reading a lookup's inputs where they lie, one number at a time.
//
// The daemon's buffers start on a vector and are padded to one. A user's own arrays are not, so a
// *direct* operation touches only whole numbers that are within them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/lookup/lookup.h"

namespace lutd::detail {

struct DirectNumbers {
  // As LoadBits.
  LUTD_DEVICE uint64_t operator[](uint64_t i) const {
    return LoadBits(array + i * type.size_bytes, type.size_bytes);
  }

  const std::byte* array;
  NumberType type;
};

// Takes the place of a Stage.
struct NoStage {
  template <class Block>
  LUTD_DEVICE DirectNumbers Fetch(const Block& /*block*/, const Lookup& lookup,
                                  const RunExtent& extent, uint32_t numbers) const {
    return {lookup.input + extent.first_item * numbers * lookup.input_type.size_bytes,
            lookup.input_type};
  }
};

}  // namespace lutd::detail
