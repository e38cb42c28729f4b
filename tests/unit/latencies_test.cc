#include "client/lutctl/load/latencies.h"

#include <gtest/gtest.h>

namespace lutd::lutctl::load {
namespace {

using std::chrono::microseconds;
using std::chrono::nanoseconds;

TEST(Latencies, GivesPercentilesOfSeveralClients) {
  Latencies all;
  Latencies even;
  EXPECT_EQ(all.Microseconds(0.5), 0);
  for (int i = 1; i <= 1000; ++i) (i % 2 == 0 ? even : all).Add(microseconds(i));
  all.Add(even);
  EXPECT_EQ(all.count(), 1000);
  for (const double quantile : {0.001, 0.5, 0.9, 0.99, 0.999, 1.0}) {
    EXPECT_NEAR(all.Microseconds(quantile), 1000 * quantile, 5 * quantile);
  }
}

TEST(Latencies, TellsTheLastOfAThousandFromTheRest) {
  Latencies latencies;
  for (int i = 0; i < 999; ++i) latencies.Add(nanoseconds(100));
  latencies.Add(nanoseconds(200));
  EXPECT_DOUBLE_EQ(latencies.Microseconds(0.999), 0.1);
  EXPECT_DOUBLE_EQ(latencies.Microseconds(1), 0.2);
}

TEST(Latencies, KeepsAnyTimeToHalfAPercent) {
  for (int64_t ns = INT64_MAX; ns > 0; ns -= ns / 3 + 1) {
    Latencies latencies;
    latencies.Add(nanoseconds(ns));
    EXPECT_NEAR(latencies.Microseconds(1) * 1e3 / static_cast<double>(ns), 1, 0.005) << ns;
  }
}

}  // namespace
}  // namespace lutd::lutctl::load
