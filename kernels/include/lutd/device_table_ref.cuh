// A table, as a kernel sees it.
#pragma once

#include <bit>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <cstdio>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/user_block.cuh"
#include "lutd/detail/arch/words.h"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/detail/table/bank_layout.h"
#include "lutd/detail/table/row_spacing.cuh"
#include "lutd/detail/table/table_ref.h"

namespace lutd {
namespace detail {

struct RefAccess;

}  // namespace detail

// Trivially copyable, and owns nothing. ForEach and Launch make these. One that has been loaded is
// valid in its own block, until the kernel ends.
template <class Row>
class DeviceTableRef {
 public:
  // `row` must be below `size()`.
  LUTD_DEVICE const Row& operator[](size_t row) const {
    return *static_cast<const Row*>(__builtin_assume_aligned(Find(row), kAlignment));
  }

  // Prints a message and ends the kernel with an error if `row` is out of range.
  LUTD_DEVICE const Row& at(size_t row) const {
    if (row >= size_) {
      printf("lutd: row %" PRId64 " is out of range for a table of %" PRIu64 " rows\n",
             static_cast<int64_t>(row), uint64_t{size_});
      __trap();
    }
    return (*this)[row];
  }

  LUTD_DEVICE size_t size() const { return size_; }

 private:
  friend detail::RefAccess;
  using detail::Reach = detail::Reach;

  // Of every row, wherever it is. That is often more than `alignof(Row)`, and allows wider loads.
  static constexpr uint32_t kAlignment = detail::WordBytes(sizeof(Row));

  DeviceTableRef(const Row* rows, size_t size, const detail::Spot& spot)
      : master_(reinterpret_cast<const std::byte*>(rows)), size_(size), spot_(spot) {}

  LUTD_DEVICE std::byte* share() const { return detail::DynamicSharedMemory() + spot_.offset; }

  // The whole block calls this, and then passes a barrier.
  LUTD_DEVICE void StartLoad(detail::Reach reach) {
    const detail::UserBlock<false> block;
    if (spot_.placement == TablePlacement::kPerBank) {
      detail::LoadPerBank<Row>(block, share(), master_, size_);
    } else {
      detail::LoadShare(block, share(), master_ + spot_.window_offset, spot_.window_bytes,
                        spot_.span_log2());
    }
    reach_ = reach;
    rows_ = {block.thread(), spot_, share(), master_};
  }

  LUTD_DEVICE const std::byte* Find(size_t row) const {
    if (reach_ == detail::Reach::kNotLoaded) return master_ + row * sizeof(Row);
    if (reach_ == detail::Reach::kDirect) return rows_.InAnyMemory(row);
    // The second test is the same for every read, so the compiler can take it out of a loop.
    if (reach_ == detail::Reach::kSm || spot_.is_whole()) return rows_.InSharedMemory(row);
    const size_t offset = row * sizeof(Row);
    if (reach_ == detail::Reach::kSplit) return Window<false>().Find(offset);

    // A row that spans two stripes may lie in both SMs.
    const bool is_cut = !std::has_single_bit(sizeof(Row)) && spot_.span_log2() != 0 &&
                        offset % detail::kStripeBytes + sizeof(Row) > detail::kStripeBytes;
    auto window = Window<true>();
    window.LimitReach(static_cast<uint32_t>(window.InWindow(offset)) < spot_.peer_bytes ? 2 : 1);
    return is_cut ? master_ + offset : window.Find(offset);
  }

  template <bool kInCluster>
  LUTD_DEVICE detail::TableRef<detail::UserBlock<kInCluster>> Window() const {
    return {{}, master_, spot_.window_offset, spot_.window_bytes, share(), spot_.span_log2()};
  }

  const std::byte* master_;
  size_t size_;
  detail::Spot spot_;

  // Loading sets these.
  detail::Reach reach_ = detail::Reach::kNotLoaded;
  detail::RowSpacing<Row> rows_;
};

namespace detail {

struct RefAccess {
  template <class Row>
  static DeviceTableRef<Row> Make(const Row* rows, size_t size, const detail::Spot& spot) {
    return {rows, size, spot};
  }

  template <detail::Reach kReach, class... Rows>
  static LUTD_DEVICE void Load(DeviceTableRef<Rows>&... tables) {
    (tables.StartLoad(kReach), ...);
    detail::UserBlock<kReach == detail::Reach::kCluster>::SyncCluster();
  }
};

}  // namespace detail

// Copies the tables on chip. Every thread of the block must call it, as it would __syncthreads.
// Until then, a ref reads device memory.
template <class... Rows>
LUTD_DEVICE void Load(DeviceTableRef<Rows>&... tables) {
  detail::RefAccess::Load<detail::Reach::kSplit>(tables...);
}

}  // namespace lutd
