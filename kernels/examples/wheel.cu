// A table that is defined once, and read by host and device code alike. Its 48 entries are the
// remainders modulo 210 that a prime above 7 can have, and it helps to draw candidates for primes.
//
// 48 words do not fit 32 banks, so a plain copy in shared memory has conflicts. lutd keeps a copy
// for each bank, which has none. docs/kernels.md has the command that shows it.
#include <array>

#include "contest.cuh"

using namespace lutd::examples;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::array<uint32_t, 48> kWheel = [] {
  std::array<uint32_t, 48> wheel{};
  for (uint32_t n = 1, i = 0; n < 210; ++n) {
    if (std::gcd(n, 210) == 1) wheel[i++] = n;
  }
  return wheel;
}();

// Draws a candidate from each of 64 turns of the wheel, and adds them up.
template <class Wheel>
__host__ __device__ uint32_t SumOfCandidates(uint32_t seed, const Wheel& wheel) {
  Random random(seed);
  uint32_t sum = 0;
  for (uint32_t turn = 0; turn < 64; ++turn) sum += 210 * turn + wheel[random.Below(48)];
  return sum;
}

}  // namespace

int main() {
  return Run([] {
    const lutd::DeviceTable table(kWheel);
    DeviceArray<uint32_t> sums(1 << 24);

    const auto draw = [out = sums.data()] __device__(size_t i, const auto& wheel) {
      out[i] = SumOfCandidates(i, wheel);
    };
    lutd::ForEach(sums.size(), draw, table);

    CheckAndTime(sums, [](size_t i) { return SumOfCandidates(i, kWheel); }, draw, table);
  });
}
