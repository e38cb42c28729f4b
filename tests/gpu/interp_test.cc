// Interpolation gives the reference's values, whatever the grid and wherever the table is.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "lutd/limits.h"
#include "tests/gpu/device_test.h"
#include "tests/support/reference_interp.h"
#include "tests/support/reference_math.h"

namespace lutd::test {
namespace {

using Values = std::vector<long double>;

testing::AssertionResult Interpolates(const Client& client, const Tensor& table, const Grid& grid,
                                      const InterpRequest& interp) {
  return IsInterpOf(client.Interp(interp), table, grid, interp);
}

// Half of the tables of floats have some entries that are not finite.
Tensor RandomEntries(Random& random, const TensorSpec& spec) {
  const bool has_holes = IsReal(spec.dtype) && random.OneIn(2);
  std::vector<double> entries(spec.elements());
  for (double& entry : entries) {
    entry = has_holes && random.OneIn(8)
                ? random.Pick(std::array<double, 3>{NAN, HUGE_VAL, -HUGE_VAL})
                : random.Between(-300, 300);
  }
  return TensorOf(spec, entries);
}

TEST_P(DeviceTest, InterpolatesOnAnyGrid) {
  for (int round = 0; round < 250; ++round) {
    const uint64_t rank = 1 + random_.Below(random_.OneIn(3) ? kMaxGridAxes : 3);
    const uint64_t longest = rank > 3 ? 3 : 20;
    Grid grid{{}, random_.OneIn(5), random_.Pick(kOutsides)};
    Shape shape = {1 + random_.Size(longest)};
    for (uint64_t i = 0; i < rank; ++i) {
      if (i != 0 && !grid.per_channel) shape.push_back(1 + random_.Size(longest));
      grid.axes.push_back(RandomAxis(random_, shape.back()));
    }
    shape.push_back(grid.per_channel ? rank : random_.Pick(std::array{1, 2, 3, 4, 17}));
    Put(RandomEntries(random_, {AnyNumberType(random_), shape}), grid);
    ASSERT_EQ(Must(client_->Get("t")).grid, grid);

    for (const InterpMethod method : kMethods) {
      const Shape points_shape = {random_.Size(rank > 3 ? 300 : 1500), rank};
      const Tensor points =
          RandomNumbers(random_, {AnyNumberType(random_), points_shape}, -20, 125);
      InterpRequest interp{"t", points.view(), method, AnyNumberType(random_)};
      if (random_.OneIn(2)) interp.outside = random_.Pick(kOutsides);
      ASSERT_TRUE(Interpolates(*client_, table_, grid, interp)) << "round " << round;
    }
  }
}

TEST_P(DeviceTest, InterpolatesWhereTheTableIs) {
  const Tensor picture = random_.Fill({DType::kUint16, {50, 100, 3}});
  for (const auto& [table_bytes, counter] : Placements()) {
    const auto side = static_cast<uint64_t>(std::cbrt(table_bytes / 12));
    Put(RandomNumbers(random_, {DType::kFloat32, {side, side, side, 3}}, -0.1, 1.1),
        {{{}, {}, {}}});
    Counters expected = Must(client_->Status()).counters;
    for (const InterpMethod method : kMethods) {
      const InterpRequest grade{"t", picture.view(), method, DType::kUint8, true, true};
      EXPECT_TRUE(Interpolates(*client_, table_, grid_, grade));
      expected.*counter += 5000;
    }
    EXPECT_TRUE(Must(client_->Status()).counters == expected) << table_bytes;
  }
}

TEST_P(DeviceTest, InterpolatesRowsLargerThanATile) {
  Put(RandomNumbers(random_, {DType::kUint8, {4, 10'001}}, 0, 256));
  EXPECT_TRUE(Interpolates(*client_, table_, grid_, {"t", ViewOf(std::array{0.25, 2.5, 3.0})}));
  EXPECT_TRUE(Interpolates(*client_, table_, grid_, {"t", ViewOf(std::array{0.25, 2.5, 7.0})}));
  Put(random_.Table(2, kMaxRowBytes));
  EXPECT_TRUE(Fails(client_->Interp({"t", ViewOf(std::array{0.5})}), kResourceExhausted,
                    "the size of one point's result is 4194304"));
}

TEST_P(DeviceTest, InterpolatesEdgeCasesExactly) {
  const auto at = [&](const std::vector<double>& points, InterpMethod method, DType dtype) {
    return ValuesOf(Must(client_->Interp({"t", ViewOf(points), method, dtype})).view());
  };
  Put(TensorOf({DType::kInt16, {4}}, {-300, 1, 2, 300}), {.outside = Outside::kClamp});
  EXPECT_EQ(at({0.5, 1.5, 1.51, 2.5, -HUGE_VAL, HUGE_VAL}, InterpMethod::kNearest, DType::kFloat32),
            (Values{-300, 1, 2, 2, -300, 300}));
  EXPECT_EQ(at({0, 1.5, 3, NAN}, InterpMethod::kLinear, DType::kInt8), (Values{-128, 2, 127, 0}));
  EXPECT_EQ(at({0, 0.5, 3, NAN}, InterpMethod::kLinear, DType::kUint8), (Values{0, 0, 255, 0}));
  for (const InterpMethod method : kMethods)
    EXPECT_TRUE(std::isnan(at({NAN}, method, DType::kFloat16)[0]));

  const Knots seconds = {1.7e9, 1.7e9 + 49, 1.7e9 + 147};
  Put(TensorOf({DType::kFloat64, {3}}, {0.1, 0.7, 0.3}), {{{seconds}}});
  EXPECT_EQ(at(seconds, InterpMethod::kLinear, DType::kFloat64), (Values{0.1, 0.7, 0.3}));
  EXPECT_EQ(at({1.7e9 + 24.5, 1.7e9 + 98}, InterpMethod::kNearest, DType::kFloat64),
            (Values{0.1, 0.7}));
}

TEST_P(DeviceTest, InterpolationRoundsTiesDownAtAnySpacing) {
  std::vector<double> numbers(65);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (const double step : {49, 75, 77, 91, 105}) {
    Put(TensorOf({DType::kFloat32, {65}}, numbers),
        {.axes = {{Range{0, 64 * step}}}, .outside = Outside::kClamp});
    std::vector<double> midpoints = numbers;
    for (double& x : midpoints) x = (x + 0.5) * step;
    EXPECT_TRUE(
        Same(Must(client_->Interp({"t", ViewOf(midpoints), InterpMethod::kNearest})), table_))
        << step;
  }
}

TEST_P(DeviceTest, InterpolationKeepsItsShapeWhenSplit) {
  struct Case {
    TensorSpec table;
    Grid grid;
    Shape points;
    TensorSpec result;
  };
  const std::vector<Case> cases = {
      {{DType::kInt64, {5}}, {}, {}, {DType::kFloat64, {}}},
      {{DType::kUint8, {5, 2}}, {}, {40, 50}, {DType::kFloat32, {40, 50, 2}}},
      {{DType::kFloat16, {5}}, {}, {900, 3}, {DType::kFloat16, {900, 3}}},
      {{DType::kFloat32, {5, 4}}, {{{}, {}}}, {30, 40, 2}, {DType::kFloat32, {30, 40}}},
      {{DType::kFloat32, {5, 4, 0}}, {{{}, {}}}, {2}, {DType::kFloat32, {0}}},
      {{DType::kFloat32, {5, 3}}, {{{}, {}, {}}, true}, {900, 3}, {DType::kFloat32, {900, 3}}},
      {{DType::kFloat32, {5, 1}}, {{{}}, true}, {900}, {DType::kFloat32, {900}}}};
  Restart({.max_read_bytes = kKiB});
  for (const Case& expected : cases) {
    Put(RandomNumbers(random_, expected.table, 0, 100), expected.grid);
    const Tensor points = RandomNumbers(random_, {DType::kFloat32, expected.points}, 0, 1);
    EXPECT_EQ(ToString(Must(client_->Interp({"t", points.view()})).spec),
              ToString(expected.result));
    EXPECT_TRUE(Interpolates(*client_, table_, grid_, {"t", points.view()}));
  }
}

TEST_P(DeviceTest, MatchesCoordinatesToAxesByName) {
  // The value is 4 T + 2 t + speed.
  Put(TensorOf({DType::kFloat32, {2, 2, 2}}, {0, 1, 2, 3, 4, 5, 6, 7}),
      {{{.name = "T"}, {.name = "t"}, {.name = "speed"}}});
  for (const Client& client : {NewClient(), NewLocalClient()}) {
    const auto at = [&](std::vector<std::string> names, std::array<float, 3> point = {1, 0.5, 0}) {
      return client.Interp(
          {.table = "t", .points = ViewOf(point), .coordinates = std::move(names)});
    };
    const auto value = [&](std::vector<std::string> names) {
      return Must(at(std::move(names))).values<float>()[0];
    };
    EXPECT_EQ(value({"speed", "T", "t"}), 3);
    EXPECT_EQ(value({"t", "Speed", "T"}), 2.5);
    EXPECT_EQ(value({"t (s)", "speed [m/s]", "T (K)"}), 2.5);
    EXPECT_EQ(value({"x", "y", "z"}), 5);
    EXPECT_EQ(value({"T", "time", ""}), 5);
    EXPECT_TRUE(Fails(at({"speed", "y", "z"}), kInvalidArgument, "the axes 'T', 't', 'speed'"));
    EXPECT_TRUE(Fails(at({"T", "T", "speed"}), kInvalidArgument, "use the axes' names"));
    EXPECT_TRUE(Fails(at({"T", "t"}), kInvalidArgument, "2 coordinates are named"));
    EXPECT_TRUE(Fails(at({"speed", "T", "t"}, {7, 0, 0}), kOutOfRange, "axis 'speed' goes"));
  }
}

TEST_P(DeviceTest, ABadGridOrPointFailsAlone) {
  Put(RandomNumbers(random_, {DType::kFloat32, {3, 2}}, 0, 1), {{{}, {}}});
  const auto put = [&](const Grid& grid) { return client_->Put("t", table_.view(), grid); };
  EXPECT_TRUE(Fails(put({{{}, {}, {}}}), kInvalidArgument, "the grid has 3 axes"));
  EXPECT_TRUE(Fails(put({std::vector<Axis>(7)}), kResourceExhausted, "is 7"));
  EXPECT_TRUE(Fails(put({{{Knots{3, 1, 2}}}}), kInvalidArgument, "knot 2 is 2 after 1"));
  EXPECT_TRUE(Fails(put({{{Knots{2, 1, 0}, {}, true}}}), kInvalidArgument, "above 0"));
  EXPECT_TRUE(Fails(put({{{Range{-1, -2}, {}, true}}}), kInvalidArgument, "above 0"));
  EXPECT_TRUE(Fails(put({{{.name = std::string(1025, 'x')}}}), kInvalidArgument, "its name"));
  EXPECT_TRUE(Fails(put({{{}}, true}), kInvalidArgument, "an axis for each column"));
  EXPECT_TRUE(Fails(put({{{Knots{0, 1}}}}), kInvalidArgument, "2 knots are given for 3 entries"));
  EXPECT_TRUE(Fails(put({{{Knots{0, 1, 1}}}}), kInvalidArgument, "knot 2 is 1 after 1"));
  EXPECT_TRUE(Fails(put({{{Knots{0, NAN, 1}}}}), kInvalidArgument, "knot 1 is nan"));
  EXPECT_TRUE(Fails(put({{{Knots{0, 1, INFINITY}}}}), kInvalidArgument, "finite"));
  EXPECT_TRUE(Fails(put({{{}, {Range{1, 1}}}}), kInvalidArgument, "axis 1 of the grid"));
  EXPECT_TRUE(Fails(put({{{Range{}, Shaper{{}, {1}}}}}), kInvalidArgument, "2 or more"));

  const std::array point = {0.5, 0.5, 0.5};
  EXPECT_TRUE(Fails(client_->Interp({"t", ViewOf(point)}), kInvalidArgument, "must have length 2"));
  EXPECT_TRUE(
      Fails(client_->Interp({"t", ViewOf(std::array{true, true})}), kInvalidArgument, "of bool"));
  EXPECT_TRUE(
      Fails(client_->Interp({.table = "t", .points = ViewOf(point), .dtype = DType::kComplex64}),
            kInvalidArgument, "of complex64"));
  EXPECT_TRUE(Interpolates(*client_, table_, grid_, {"t", ViewOf(std::array{0.3, 0.6})}));
  Put(TensorOf({DType::kFloat32, {0}}, {}));
  EXPECT_TRUE(Fails(client_->Interp({"t", ViewOf(point)}), kInvalidArgument, "no rows"));
}

}  // namespace
}  // namespace lutd::test
