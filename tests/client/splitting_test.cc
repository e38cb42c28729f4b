// An interp that the client splits still names a bad point by its position in the whole.
#include <array>

#include "tests/client/local_daemon.h"

namespace lutd::test {
namespace {

using SplittingTest = ClientTest;

TEST_F(SplittingTest, APointOutsideHasItsPositionInTheWholeBatch) {
  constexpr uint64_t kNumbers = 600'000;  // More than a piece holds.
  std::vector<double> numbers(kNumbers, 0.5);
  numbers[kNumbers - 3] = 25;
  const std::array<float, 4> entries = {0, 1, 2, 3};
  Must(client_.Put("line", ViewOf(entries)));
  Must(client_.Put("plane", ViewOf(entries, {2, 2}), {{{}, {}}}));
  const auto fails_at = [&](const char* table, const Shape& shape, uint64_t position) {
    return Fails(client_.Interp({table, ViewOf(numbers, shape), InterpMethod::kNearest}),
                 kOutOfRange, "position " + std::to_string(position) + " ");
  };
  EXPECT_TRUE(fails_at("line", {kNumbers}, kNumbers - 3));
  EXPECT_TRUE(fails_at("line", {kNumbers / 2, 2}, kNumbers - 3));
  EXPECT_TRUE(fails_at("plane", {kNumbers / 2, 2}, kNumbers / 2 - 2));
}

}  // namespace
}  // namespace lutd::test
