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
  using Locality = detail::Locality;

  // Of every row, wherever it is. That is often more than `alignof(Row)`, and allows wider loads.
  static constexpr uint32_t kAlignment = detail::WordBytes(sizeof(Row));

  DeviceTableRef(const Row* rows, size_t size, const detail::TableLayout& layout)
      : master_(reinterpret_cast<const std::byte*>(rows)), size_(size), layout_(layout) {}

  LUTD_DEVICE std::byte* share() const { return detail::DynamicSharedMemory() + layout_.offset; }

  // The whole block calls this, and then passes a barrier.
  LUTD_DEVICE void StartLoad(Locality locality) {
    const detail::UserBlock<false> block;
    if (layout_.placement == TablePlacement::kPerBank) {
      detail::LoadPerBank<Row>(block, share(), master_, size_);
    } else {
      detail::LoadShare(block, share(), master_ + layout_.window_offset, layout_.window_bytes,
                        layout_.span_log2());
    }
    locality_ = locality;
    rows_ = {block.thread(), layout_, share(), master_};
  }

  LUTD_DEVICE const std::byte* Find(size_t row) const {
    if (locality_ == Locality::kNotLoaded) return master_ + row * sizeof(Row);
    if (locality_ == Locality::kDirect) return rows_.InAnyMemory(row);
    // The second test is the same for every read, so the compiler can take it out of a loop.
    if (locality_ == Locality::kSm || layout_.is_whole()) return rows_.InSharedMemory(row);
    const size_t offset = row * sizeof(Row);
    if (locality_ == Locality::kSplit) return Window<false>().Find(offset);

    // A row that spans two stripes may lie in both SMs.
    const bool is_cut = !std::has_single_bit(sizeof(Row)) && layout_.span_log2() != 0 &&
                        offset % detail::kStripeBytes + sizeof(Row) > detail::kStripeBytes;
    auto window = Window<true>();
    window.LimitPeers(static_cast<uint32_t>(window.InWindow(offset)) < layout_.peer_bytes ? 2 : 1);
    return is_cut ? master_ + offset : window.Find(offset);
  }

  template <bool kInCluster>
  LUTD_DEVICE detail::TableRef<detail::UserBlock<kInCluster>> Window() const {
    return {{}, master_, layout_.window_offset, layout_.window_bytes, share(), layout_.span_log2()};
  }

  const std::byte* master_;
  size_t size_;
  detail::TableLayout layout_;

  // Loading sets these.
  Locality locality_ = Locality::kNotLoaded;
  detail::RowSpacing<Row> rows_;
};

namespace detail {

// Whether Load takes it.
template <class T>
inline constexpr bool kIsRef = false;
template <class Row>
inline constexpr bool kIsRef<DeviceTableRef<Row>> = true;

struct RefAccess {
  template <class Ref>
  static Ref Make(const auto&... arguments) {
    return Ref(arguments...);
  }

  static LUTD_DEVICE void StartLoad(auto& ref, Locality locality) { ref.StartLoad(locality); }

  template <Locality kLocality, class... Refs>
  static LUTD_DEVICE void Load(Refs&... refs) {
    (StartLoad(refs, kLocality), ...);
    UserBlock<kLocality == Locality::kCluster>::SyncCluster();
  }
};

}  // namespace detail

// Copies tables and keys on chip. Every thread of the block must call it, as it would
// __syncthreads. Until then, a ref reads device memory.
template <class... Refs>
  requires(detail::kIsRef<Refs> && ...)
LUTD_DEVICE void Load(Refs&... refs) {
  detail::RefAccess::Load<detail::Locality::kSplit>(refs...);
}

}  // namespace lutd
