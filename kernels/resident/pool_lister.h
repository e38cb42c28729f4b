// Cuts a staged pool into tiles of bounded cost, whatever the lengths of its bags.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/resident/plan.h"
#include "kernels/resident/work.h"
#include "lutd/detail/pool/pool_tile.h"

namespace lutd::resident {

// It makes one list of tiles after another, each once the one before has run. A list has the next
// segment of every long bag that is under way, and then further bags. Segments are counted from
// their bag's start, so the order of a sum still depends on its bag alone.
class PoolLister {
 public:
  // The mapped memory that the lookup's lists take. It is 0 if it needs none, because tiles of
  // equally many bags will do.
  static constexpr uint64_t BytesFor(const Work& work, bool is_ragged) {
    if (work.lookup.operation != Operation::kPool ||
        ChooseStrategy(work, /*can_route=*/false) != Strategy::kStaged) {
      return 0;
    }
    const bool is_one_tile =
        work.lookup.count == 1 ||
        (work.bags.total <= kPoolChunk && work.lookup.count <= MaxBagsPerTile(*work.table));
    if ((!is_ragged || is_one_tile) && Carries(work) == 0) return 0;
    return Capacity(work) * sizeof(PoolTile) + Carries(work) * CarryBytes(*work.table);
  }

  // The work has its addresses, and `memory` has its BytesFor.
  PoolLister(const Work& work, std::byte* memory)
      : table_(*work.table),
        args_(work.lookup.pool),
        bags_(work.lookup.count),
        list_(reinterpret_cast<PoolTile*>(memory), Capacity(work)) {
    for (uint64_t i = 0; i < Carries(work); ++i) {
      free_carries_.push_back(memory + list_.size_bytes() + i * CarryBytes(table_));
    }
  }

  // Empty at the end.
  std::span<const PoolTile> Next() {
    size_t size = 0;
    for (const PoolTile tile : list_.first(size_)) {
      if (!tile.ends_bag) {
        list_[size++] = Segment(tile.first_bag, tile.bounds[1], tile.carry);
      } else if (tile.carry != nullptr) {
        free_carries_.push_back(tile.carry);
      }
    }
    for (; size < list_.size() && next_bag_ < bags_; next_bag_ += list_[size++].bags) {
      if (LengthOf(next_bag_) <= SegmentLength(table_)) {
        list_[size] = WholeBags(next_bag_);
      } else {
        if (free_carries_.empty()) break;
        list_[size] = Segment(next_bag_, Start(next_bag_), free_carries_.back());
        free_carries_.pop_back();
      }
    }
    size_ = size;
    return list_.first(size);
  }

 private:
  // How many long bags may be under way at once: enough for every block, and no more than exist.
  static constexpr uint64_t Carries(const Work& work) {
    const uint32_t length = SegmentLength(*work.table);
    if (work.bags.longest <= length) return 0;
    return std::min<uint64_t>({CeilDiv(kMaxBlocks, ColumnTiles(*work.table)), work.lookup.count,
                               work.bags.total / length});
  }

  // Any two neighbouring tiles have over a chunk of indices, or the first is full of bags.
  static constexpr uint64_t Capacity(const Work& work) {
    const uint64_t bags = work.lookup.count;
    return std::min<uint64_t>(
        {4096, bags, 2 * work.bags.total / kPoolChunk + bags / MaxBagsPerTile(*work.table) + 1});
  }

  // One bag, and as many more as fit a chunk with it.
  PoolTile WholeBags(uint32_t first) const {
    PoolTile tile{{Start(first), Start(first)}, first, 0};
    const uint32_t most = std::min(MaxBagsPerTile(table_), bags_ - first);
    for (; tile.bags < most; ++tile.bags) {
      const uint32_t end = Start(first + tile.bags + 1);
      if (tile.bags != 0 && end - tile.bounds[0] > kPoolChunk) break;
      tile.longest = std::max<uint32_t>(tile.longest, end - tile.bounds[1]);
      tile.bounds[1] = end;
    }
    return tile;
  }

  PoolTile Segment(uint32_t bag, uint32_t from, std::byte* carry) const {
    const uint32_t left = Start(bag + 1) - from;
    const auto length = static_cast<uint16_t>(std::min(left, SegmentLength(table_)));
    return {{from, from + length}, bag, 1, carry, from == Start(bag), length == left, length};
  }

  uint32_t Start(uint32_t bag) const {
    if (args_.starts == nullptr) return bag * args_.bag_length;
    return LoadAs<uint32_t>(args_.starts + size_t{bag} * sizeof(uint32_t));
  }
  uint32_t LengthOf(uint32_t bag) const { return Start(bag + 1) - Start(bag); }

  TableDescriptor table_;
  PoolArgs args_;
  uint32_t bags_;
  uint32_t next_bag_ = 0;
  std::span<PoolTile> list_;
  size_t size_ = 0;  // Of the last list.
  std::vector<std::byte*> free_carries_;
};

}  // namespace lutd::resident
