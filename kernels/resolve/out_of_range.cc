#include "kernels/resolve/out_of_range.h"

#include <algorithm>
#include <span>
#include <vector>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "lutd/detail/grid/outside.h"
#include "lutd/detail/table/numbers.h"

namespace lutd::resolve {

absl::Status OutOfRangeError(const detail::Lookup& lookup, uint64_t first_bad,
                             uint64_t first_position, const TensorSpec& table, const Schema& schema,
                             const Grid& grid, InputReader read) {
  const NumberType type = lookup.input_type;
  const bool is_point = lookup.operation == detail::Operation::kInterp;
  std::vector<uint64_t> numbers(is_point ? lookup.interp.rank : 1);  // Their bits.
  const std::byte* stored = lookup.input + first_bad * numbers.size() * type.size_bytes;
  for (uint64_t& bits : numbers) {
    LUTD_RETURN_IF_ERROR(read({reinterpret_cast<std::byte*>(&bits), type.size_bytes}, stored));
    stored += type.size_bytes;
  }
  const uint64_t position = first_position + first_bad;
  if (is_point) {
    std::vector<detail::Coordinate> point(numbers.size());
    std::ranges::transform(numbers, point.begin(), [&](uint64_t bits) {
      return detail::Coordinate{bits, detail::Decode<double>(type, bits)};
    });
    return absl::OutOfRangeError(
        detail::OutsideTheGrid(point, position, lookup, table.shape, grid, Quote));
  }

  const IndexValue index(numbers[0], type);
  if (schema.has_keys()) return NoSuchKey(index, position);
  const bool could_skip = index.negative && lookup.operation == detail::Operation::kPool;
  return NoSuchRow(index, position, table.shape[0],
                   could_skip ? "; skip_negative would leave it out" : "");
}

}  // namespace lutd::resolve
