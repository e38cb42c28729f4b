// When an interp takes integer points and results for pixels.
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/gpu/device_test.h"
#include "tests/support/reference_math.h"

namespace lutd::test {
namespace {

class InterpPixelsTest : public DeviceTest {
 protected:
  // Puts a straight line from 0 to `top`.
  void PutLine(Grid grid, DType dtype = DType::kFloat64, double top = 1) {
    grid.outside = Outside::kClamp;
    Put(TensorOf({dtype, {2}}, {0, top}), std::move(grid));
  }

  // Also checks that a lane gives the same.
  double At(auto point, std::optional<DType> dtype = {}, std::optional<bool> scale_points = {},
            std::optional<bool> scale_result = {}) const {
    const std::array points = {point};
    const InterpRequest interp{"t",   ViewOf(points), InterpMethod::kLinear,
                               dtype, scale_points,   scale_result};
    const Tensor result = Must(client_->Interp(interp));
    EXPECT_TRUE(Same(Must(NewLocalClient().Interp(interp)), result));
    return static_cast<double>(ValueAt(result.view(), 0));
  }
};

TEST_P(InterpPixelsTest, APictureComesThroughAnIdentityCubeUnchanged) {
  std::vector<double> cube;
  for (int i = 0; i < 27; ++i) {
    for (const int step : {i / 9, i / 3 % 3, i % 3}) cube.push_back(step / 2.0);
  }
  Put(TensorOf({DType::kFloat32, {3, 3, 3, 3}}, cube), {{{}, {}, {}}});
  for (const DType dtype : {DType::kUint8, DType::kUint16}) {
    const Tensor picture = random_.Fill({dtype, {30, 40, 3}});
    EXPECT_TRUE(
        Same(Must(client_->Interp({"t", picture.view(), InterpMethod::kLinear, dtype})), picture));
    std::vector<Approximate> fractions;
    for (const long double value : ValuesOf(picture.view())) {
      fractions.push_back({value / Largest(dtype), 1e-6});
    }
    EXPECT_TRUE(Close(Must(client_->Interp({"t", picture.view()})), fractions));
  }
}

TEST_P(InterpPixelsTest, ScalesOnAGridFromZeroToOneUnlessToldNotTo) {
  for (const Axis& axis :
       {Axis{Range{0, 1}}, Axis{Knots{0, 1}}, Axis{Range{5, 9}, Shaper{{0, 1}, {5, 9}}}}) {
    PutLine({{axis}});
    EXPECT_NEAR(At(uint8_t{51}), 0.2, 1e-12);
    EXPECT_EQ(At(uint8_t{51}, DType::kUint16), 51 * 257);
    EXPECT_EQ(At(uint16_t{51 * 257}, DType::kUint8), 51);
    EXPECT_EQ(At(uint8_t{200}, DType::kUint8, {}, /*scale_result=*/false), 1);
    EXPECT_EQ(At(uint8_t{1}, DType::kUint8, /*scale_points=*/false), 1);
    EXPECT_EQ(At(uint8_t{1}, DType::kUint8, /*scale_points=*/false, /*scale_result=*/true), 255);
    EXPECT_EQ(At(int16_t{1}, DType::kUint8), 1);
    EXPECT_EQ(At(uint32_t{1}, DType::kUint8), 1);
    EXPECT_EQ(At(int16_t{INT16_MAX}, DType::kUint8, /*scale_points=*/true), 255);
    EXPECT_EQ(At(1.0, DType::kUint8, /*scale_points=*/true), 1);
  }
  PutLine({{{Range{0, 1}}}}, DType::kUint8, 255);
  EXPECT_EQ(At(uint8_t{51}, DType::kUint8), 51) << "the table holds pixels already";
}

TEST_P(InterpPixelsTest, LeavesIntegersAloneOnOtherGrids) {
  PutLine({});  // Its row numbers happen to go from 0 to 1.
  EXPECT_EQ(At(uint8_t{1}), 1);
  PutLine({{{Range{0, 1}, Shaper{{0, 2}, {0, 1}}}}});
  EXPECT_EQ(At(uint8_t{1}), 0.5);
  PutLine({{{Range{0, 2}}}}, DType::kFloat64, 100);
  EXPECT_EQ(At(uint8_t{255}, DType::kUint8, /*scale_points=*/true), 50);

  Put(TensorOf({DType::kFloat32, {2, 2}}, {0, 1, 2, 3}), {{{Range{0, 1}}, {Range{0, 2}}}});
  EXPECT_EQ(Must(client_->Interp({"t", ViewOf(std::array<uint8_t, 2>{1, 1})})).values<float>()[0],
            2.5);
}

TEST_P(InterpPixelsTest, AsksWhatIntegersMeanOnColoursOfAnotherDomain) {
  PutLine({.axes = {{Range{0, 4}}}, .color = true});
  for (const DType dtype : kIndexTypes) {
    const Tensor points = TensorOf({dtype, {1}}, {2});
    const absl::Status status = client_->Interp({"t", points.view()}).status();
    EXPECT_TRUE(Fails(status, kInvalidArgument, "set scale_points to divide them by"));
    EXPECT_TRUE(Fails(status, kInvalidArgument, "or no_scale_points to take them as they are"));
  }
  EXPECT_EQ(At(2.0), 0.5);
  EXPECT_EQ(At(uint8_t{2}, {}, /*scale_points=*/false), 0.5);
  EXPECT_EQ(At(uint8_t{204}, DType::kUint8, /*scale_points=*/true), 51);
}

INSTANTIATE_TEST_SUITE_P(, InterpPixelsTest, testing::ValuesIn(kDeviceKinds),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lutd::test
