// A table of 16 MiB whose hot rows stay on chip, while a larger array streams past and would push
// them out of L1. Nine orders in ten are for one of the first 40,000 of four million products.
#include "contest.cuh"

using namespace lutd::examples;  // NOLINT(google-build-using-namespace)

namespace {

constexpr uint32_t kProducts = 1 << 22;
constexpr uint32_t kPopular = 40'000;

// An order is for four products.
template <class Prices>
__host__ __device__ uint32_t Total(uint4 order, const Prices& prices) {
  return prices[order.x] + prices[order.y] + prices[order.z] + prices[order.w];
}

}  // namespace

int main() {
  return Run([] {
    const auto prices = Generate(kProducts, [](uint32_t i) { return Hash(i) % 10'000; });
    const auto orders = Generate(1 << 25, [](uint32_t i) {
      Random random(i);
      const auto product = [&] {
        return random.Below(random.Below(10) < 9 ? kPopular : kProducts);
      };
      return uint4{product(), product(), product(), product()};
    });
    const lutd::DeviceTable table(prices, {.hot = {0, kPopular}});
    const DeviceArray input(orders);
    DeviceArray<uint32_t> totals(orders.size());

    const auto add_up = [in = input.data(), out = totals.data()] __device__(size_t i,
                                                                            const auto& prices) {
      __stcs(out + i, Total(__ldcs(in + i), prices));
    };
    lutd::ForEach(totals.size(), add_up, table);

    CheckAndTime(totals, [&](size_t i) { return Total(orders[i], prices); }, add_up, table);
  });
}
