// A substitution table of 256 bytes, indexed by the data. An item is a whole vector of the text:
// a persistent grid has few threads, so each must keep many bytes in flight.
#include <array>
#include <numeric>
#include <random>

#include "contest.cuh"

using namespace lutd::examples;  // NOLINT(google-build-using-namespace)

namespace {

template <class Box>
__host__ __device__ uint4 Substitute(uint4 text, const Box& box) {
  const auto word = [&](uint32_t in) {
    uint32_t out = 0;
    for (int shift = 0; shift < 32; shift += 8) out |= uint32_t{box[in >> shift & 0xff]} << shift;
    return out;
  };
  return {word(text.x), word(text.y), word(text.z), word(text.w)};
}

}  // namespace

int main() {
  return Run([] {
    std::array<uint8_t, 256> box{};
    std::iota(box.begin(), box.end(), 0);
    std::ranges::shuffle(box, std::mt19937());
    const auto text = Generate(1 << 25, [](uint32_t i) {
      return uint4{Hash(4 * i), Hash(4 * i + 1), Hash(4 * i + 2), Hash(4 * i + 3)};
    });
    const lutd::DeviceTable table(box);
    const DeviceArray input(text);
    DeviceArray<uint4> output(text.size());

    const auto substitute = [in = input.data(), out = output.data()] __device__(
                                size_t i, const auto& box) { out[i] = Substitute(in[i], box); };
    lutd::ForEach(output.size(), substitute, table);

    CheckAndTime(output, [&](size_t i) { return Substitute(text[i], box); }, substitute, table);
  });
}
