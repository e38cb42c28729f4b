// One version of a table, wherever its bytes are.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "lutd/grid.h"
#include "lutd/info.h"
#include "lutd/tensor.h"

namespace lutd::store {

inline constexpr uint64_t kStoredChunkBytes = uint64_t{1} << 20;  // Part of the format.

// All of a version but its data.
struct TableHeader {
  TensorSpec spec;
  Grid grid = {};
  RowRange hot = {};  // The rows to keep on chip if not all fit.

  bool operator==(const TableHeader&) const = default;
};

// Immutable, and thread-safe.
class TableData {
 public:
  virtual ~TableData() = default;

  virtual const TableHeader& header() const = 0;
  virtual uint32_t crc32() const = 0;

  // Calls `visit(offset, bytes)` for each chunk in turn, and stops at its first error. The CRC-32
  // is checked after the last chunk, so `visit` may see damaged bytes before the DATA_LOSS.
  absl::Status ForEachChunk(const auto& visit) const {
    const uint64_t size_bytes = header().spec.size_bytes();
    std::vector<std::byte> chunk;
    uint32_t actual = 0;
    for (uint64_t offset = 0; offset < size_bytes; offset += kStoredChunkBytes) {
      chunk.resize(std::min(kStoredChunkBytes, size_bytes - offset));
      LUTD_RETURN_IF_ERROR(Read(offset, chunk));
      actual = Crc32(chunk, actual);
      LUTD_RETURN_IF_ERROR(visit(offset, std::span(chunk)));
    }
    if (actual == crc32()) return absl::OkStatus();
    return absl::DataLossError("its data is damaged: the CRC-32 does not match");
  }

 private:
  // Reads exactly one chunk.
  virtual absl::Status Read(uint64_t offset, std::span<std::byte> into) const = 0;
};

}  // namespace lutd::store
