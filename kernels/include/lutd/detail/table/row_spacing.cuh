// Where a thread finds the rows of a table that is whole in one memory.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "lutd/detail/arch/portable.h"
#include "lutd/detail/arch/ptx.cuh"
#include "lutd/detail/launch/launch_plan.h"
#include "lutd/detail/table/bank_layout.h"

namespace lutd::detail {

// Finding a row takes one instruction whatever the placement, so the placement need not be known
// until the launch.
template <class Row>
class RowSpacing {
 public:
  RowSpacing() = default;
  LUTD_DEVICE RowSpacing(uint32_t thread, const TableLayout& layout, const std::byte* share,
                         const std::byte* master) {
    constexpr BankLayout kLayout(sizeof(Row), alignof(Row));
    const bool is_per_bank = layout.placement == TablePlacement::kPerBank;
    const uint32_t own_copy = is_per_bank ? thread % kLayout.copies * kLayout.copy_bytes : 0;
    stride_ = Opaque(is_per_bank ? kLayout.stride_bytes() : uint32_t{sizeof(Row)});
    shift_ = Opaque(stdx::countr_zero(stride_));
    low_bits_ = Opaque(static_cast<uint32_t>(uint64_t{own_copy} << 32 >> shift_));
    shared_ = Opaque(kShifts ? share : share + own_copy);
    anywhere_ = ptx::Opaque(layout.is_whole() ? share + own_copy : master);
  }

  LUTD_DEVICE const std::byte* InSharedMemory(uint32_t row) const {
    // A shift where possible, since the user's own index code usually keeps the multiplier busy.
    return shared_ + (kShifts ? ptx::FunnelShift(row, low_bits_, shift_) : row * stride_);
  }

  LUTD_DEVICE const std::byte* InAnyMemory(size_t row) const { return anywhere_ + row * stride_; }

 private:
  // Whether both strides are powers of two.
  static constexpr bool kShifts = std::has_single_bit(sizeof(Row)) && sizeof(Row) <= kVectorBytes;

  uint32_t stride_ = 0;
  uint32_t shift_ = 0;
  uint32_t low_bits_ = 0;  // Shifted in after a row's number, they pick this thread's copy.
  const std::byte* shared_ = nullptr;
  const std::byte* anywhere_ = nullptr;
};

}  // namespace lutd::detail
