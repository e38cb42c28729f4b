// One version of a table, wherever its bytes are, and the chunks that versions share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "common/macros.h"
#include "common/sizes.h"
#include "lutd/grid.h"
#include "lutd/info.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd::store {

// The unit in which versions share their bytes. Part of the format. It is a little short of 16 KiB,
// so as to fit four pages of a database.
inline constexpr uint64_t kStoredChunkBytes = 16'000;

// Neighbouring chunks of a table, which are read or written at once.
struct Extent {
  // An extent never crosses a multiple of this.
  static constexpr uint64_t kMaxBytes = 64 * kStoredChunkBytes;

  uint64_t end() const { return offset + size_bytes; }

  uint64_t offset;
  uint64_t size_bytes;
};

// A set of a table's chunks, in rising order.
class Extents {
 public:
  static Extents All(uint64_t table_bytes) {
    Extents all;
    all.Cover(0, table_bytes, table_bytes);
    return all;
  }

  // Adds the chunks that hold any of the bytes from `first` up to `end`. `first` must not fall from
  // one call to the next.
  void Cover(uint64_t first, uint64_t end, uint64_t table_bytes) {
    if (first == end) return;
    first -= first % kStoredChunkBytes;
    end = std::min(RoundUp(end, kStoredChunkBytes), table_bytes);
    if (!extents_.empty()) first = std::max(first, extents_.back().end());
    while (first < end) {
      const uint64_t size_bytes = std::min(end, RoundUp(first + 1, Extent::kMaxBytes)) - first;
      if (extents_.empty() || extents_.back().end() != first || first % Extent::kMaxBytes == 0) {
        extents_.push_back({first, 0});
      }
      extents_.back().size_bytes += size_bytes;
      size_bytes_ += size_bytes;
      first += size_bytes;
    }
  }

  uint64_t size_bytes() const { return size_bytes_; }
  auto begin() const { return extents_.begin(); }
  auto end() const { return extents_.end(); }

 private:
  std::vector<Extent> extents_;
  uint64_t size_bytes_ = 0;
};

// All of a version but its data.
struct TableHeader {
  // Of the record's description and the axes' names, which can far outweigh a small table's rows.
  uint64_t text_bytes() const {
    uint64_t size_bytes = spec.record.description.size();
    for (const Axis& axis : grid.axes) size_bytes += axis.name.size();
    return size_bytes;
  }

  TensorSpec spec;
  Grid grid = {};
  RowRange hot = {};  // The rows to keep on chip if not all fit.
  Schema schema = {};

  bool operator==(const TableHeader&) const = default;
};

// Immutable, and thread-safe.
class TableData {
 public:
  virtual ~TableData() = default;

  virtual const TableHeader& header() const = 0;
  virtual uint32_t crc32() const = 0;
  uint64_t size_bytes() const { return DataBytes(header().spec, header().schema); }

  // Reads one extent. Damage is DATA_LOSS.
  virtual absl::Status Read(uint64_t offset, std::span<std::byte> into) const = 0;

  // Calls `visit(offset, bytes)` for each extent in turn, and stops at the first error.
  absl::Status ForEach(const Extents& extents, const auto& visit) const {
    std::vector<std::byte> buffer(std::min(extents.size_bytes(), Extent::kMaxBytes));
    for (const auto& [offset, extent_bytes] : extents) {
      const std::span<std::byte> bytes = std::span(buffer).first(extent_bytes);
      LUTD_RETURN_IF_ERROR(Read(offset, bytes));
      LUTD_RETURN_IF_ERROR(visit(offset, bytes));
    }
    return absl::OkStatus();
  }
};

// Where a SQL store has a version's chunks. Whoever holds a version keeps its index, and shows it
// to the store, which can then tell what another version has in common with it.
struct ChunkIndex;

// A version on its way to or from a store.
struct Contents {
  std::shared_ptr<const TableData> data = nullptr;
  std::shared_ptr<const ChunkIndex> index = nullptr;  // Null with the store in memory.
  // If this is not null, `data` has the same bytes at the same offsets, except in `differences`.
  std::shared_ptr<const TableData> base = nullptr;
  Extents differences = {};
};

}  // namespace lutd::store
