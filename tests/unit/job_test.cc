#include "kernels/job.h"

#include <gtest/gtest.h>

#include "lutd/limits.h"

namespace lutd::test {
namespace {

// The error grows with the number, so the last multiple of the divisor is the hardest case.
TEST(Reciprocal, DividesExactlyByEveryRowSize) {
  constexpr uint32_t kLargest = (1 << 22) - 1;
  for (uint32_t divisor = 1; divisor <= kMaxRowBytes; ++divisor) {
    const Reciprocal reciprocal(divisor);
    const uint32_t multiple = kLargest / divisor * divisor;
    for (const uint32_t number : {0U, divisor - 1, divisor, multiple - 1, multiple, kLargest}) {
      ASSERT_EQ(reciprocal.Times(number), number / divisor) << number << " / " << divisor;
    }
  }
}

}  // namespace
}  // namespace lutd::test
