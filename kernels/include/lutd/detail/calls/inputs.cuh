// What gathers, pools and finds share: a user's indices or keys, and the errors that name one.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "lutd/detail/grid/wording.h"
#include "lutd/detail/launch/checked.cuh"
#include "lutd/detail/launch/local_work.h"
#include "lutd/detail/lookup/direct_input.h"
#include "lutd/device_keys.h"
#include "lutd/stream_options.h"

namespace lutd::detail {

// The bits of `count` numbers, from number `first` on, widened with zeros. Waits for the stream.
inline std::vector<uint64_t> DownloadBits(const DirectNumbers& numbers, size_t first, size_t count,
                                          cudaStream_t stream) {
  const size_t size_bytes = numbers.type.size_bytes;
  const std::vector<std::byte> bytes =
      Download(numbers.array + first * size_bytes, count * size_bytes, stream);
  std::vector<uint64_t> bits(count);
  for (size_t i = 0; i < count; ++i) std::memcpy(&bits[i], &bytes[i * size_bytes], size_bytes);
  return bits;
}

// What is wrong with the index, or the key, at `position` of a gather or a pool.
inline std::string BadInputText(const LocalWork& work, bool is_key, uint64_t position,
                                cudaStream_t stream) {
  const NumberType type = work.lookup.input_type;
  const uint64_t bits = DownloadBits({work.lookup.input, type}, position, 1, stream).front();
  const std::string which = Text(IntegerText(bits, type), " at position ", position);
  if (is_key) return Text("key ", which, " is not in the table");
  const bool could_skip =
      work.lookup.operation == Operation::kPool && IndexValue(bits, type).negative;
  return Text("index ", which, " is out of range for a table of ", work.table.rows, " rows",
              could_skip ? "; skip_negative would leave it out" : "");
}

// `keys` is null for a lookup by row number.
inline Flaw KeysFlaw(const DeviceKeys* keys, uint64_t rows, bool has_default) {
  if (keys == nullptr) return has_default ? Flaw("has_default is for keys") : std::nullopt;
  if (rows == keys->size() + (has_default ? 1 : 0)) return std::nullopt;
  return Text("the table has ", rows, " rows for ", keys->size(), " keys; it needs one for each, ",
              "and with has_default one more");
}

// Runs a gather or a find of any size, in as many launches as it takes. Each of `count` items gives
// `result_bytes`, and `start` takes the LocalWork of a launch. Returns as RunChecked does.
uint64_t RunInPieces(const LocalWork& whole, size_t count, size_t result_bytes,
                     const StreamOptions& options, const auto& start) {
  const size_t per_launch = MaxLookupsPerLaunch(result_bytes);
  for (size_t first = 0; first < count; first += per_launch) {
    LocalWork work = whole;
    work.lookup.input += first * work.lookup.input_type.size_bytes;
    work.lookup.output += first * result_bytes;
    work.lookup.count = std::min(count - first, per_launch);
    const uint64_t bad = RunChecked(work.may_fail(), options, [&](WordOrAssertion first_bad) {
      work.first_bad = first_bad;
      start(work);
    });
    if (bad != kNoBadIndex) return first + bad;
  }
  return kNoBadIndex;
}

}  // namespace lutd::detail
