// The end-to-end tests check published files' values, by interpolating in them.
#include <array>
#include <cmath>

#include "tests/formats/scratch_file.h"

namespace lutd::test {
namespace {

constexpr const char* kCorners = "0 0 0\n1 0 0\n0 2 0\n1 2 0\n0 0 3\n1 0 3\n0 2 3\n1 2 3\n";

class CubeTest : public testing::Test {
 protected:
  const ScratchFile file_{".cube"};
};

Grid ColorGrid(const std::vector<Axis>& axes, bool per_channel = false) {
  return {axes, per_channel, Outside::kClamp, /*color=*/true};
}

TEST_F(CubeTest, PutsRedFirst) {
  const NamedTensor cube = file_.First(
      std::string("TITLE \"a # b\"\r\nlut_3d_size\t2\nDOMAIN_MAX 1 2 3 # volts\n") + kCorners);
  const std::array<float, 24> values = {0, 0, 0, 0, 0, 3, 0, 2, 0, 0, 2, 3,
                                        1, 0, 0, 1, 0, 3, 1, 2, 0, 1, 2, 3};
  EXPECT_TRUE(Same(cube.tensor, ViewOf(values, {2, 2, 2, 3})));
  EXPECT_EQ(cube.grid, ColorGrid({{Range{0, 1}}, {Range{0, 2}}, {Range{0, 3}}}));
}

TEST_F(CubeTest, ReadsCurves) {
  const NamedTensor cube =
      file_.First("#20240101\nLUT_1D_SIZE 2\nLUT_1D_INPUT_RANGE -1 4\n1 2 3\n4 5 6");
  EXPECT_TRUE(Same(cube.tensor, ViewOf(std::array<float, 6>{1, 2, 3, 4, 5, 6}, {2, 3})));
  EXPECT_EQ(cube.grid, ColorGrid(std::vector(3, Axis{Range{-1, 4}}), /*per_channel=*/true));
}

TEST_F(CubeTest, ReadsAShaper) {
  const NamedTensor cube = file_.First(
      std::string("LUT_1D_SIZE 2\nLUT_1D_INPUT_RANGE -1 4\nLUT_3D_SIZE 2\nLUT_3D_INPUT_RANGE 0 8\n"
                  "1 2 3\n4 5 6\n") +
      kCorners);
  EXPECT_TRUE(Same(cube.tensor, file_.First(std::string("LUT_3D_SIZE 2\n") + kCorners).tensor));
  EXPECT_EQ(cube.grid.axes.at(1), (Axis{Range{0, 8}, Shaper{{-1, 4}, {2, 5}}}));
}

TEST_F(CubeTest, WarnsOfARangeThatItIgnores) {
  const FileContents contents =
      Must(file_.Read(std::string("LUT_3D_SIZE 2\nLUT_1D_INPUT_RANGE -1 3\n") + kCorners));
  EXPECT_EQ(contents.warnings.size(), 1);
  EXPECT_EQ(contents.tensors[0].grid, ColorGrid(std::vector<Axis>(3)));
}

TEST_F(CubeTest, SkipsFreeTextBeforeTheKeywords) {
  const std::string plain = std::string("LUT_3D_SIZE 2\n") + kCorners;
  const std::string text = "Made with some tool\n3D LUT, version 2\n-----\n2024 grade\n";
  EXPECT_TRUE(Same(file_.First(text + plain).tensor, file_.First(plain).tensor));
}

TEST_F(CubeTest, AppliesVideoRangeToTheInputOfTheShaperAndTheOutputOfTheTable) {
  const NamedTensor cube = file_.First(
      std::string("LUT_1D_SIZE 2\nLUT_3D_SIZE 2\nLUT_IN_VIDEO_RANGE\nLUT_OUT_VIDEO_RANGE\n"
                  "0 0 0\n1 1 1\n") +
      kCorners);
  const Range codes{-64. / 876, 959. / 876};
  EXPECT_EQ(cube.grid.axes.at(2), (Axis{Range{0, 1}, Shaper{codes, {0, 1}}}));
  EXPECT_FLOAT_EQ(cube.tensor.values<float>()[0], codes.first);
  EXPECT_FLOAT_EQ(cube.tensor.values<float>()[12], codes.last);
}

TEST_F(CubeTest, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no LUT_1D_SIZE or LUT_3D_SIZE"},
      {"LUT_3D_SIZE 1", "line 1: LUT_3D_SIZE must be an integer from 2 to 256"},
      {"LUT_3D_SIZE 2\n0 0 0",
       "line 2: the data ends after 1 rows, but the file's sizes call for 8"},
      {"LUT_1D_SIZE 2\n0 0 0\n1 1 1\n2 2 2", "line 4: the data ends after 3 rows"},
      {"LUT_1D_SIZE 2\nLUT_1D_SIZE 3", "line 2: LUT_1D_SIZE is on line 1 too"},
      {"DOMAIN_MAXX 1 1 1", "line 1: 'DOMAIN_MAXX' is not a keyword"},
      {"DOMIAN_MAX 2 2 2", "line 1: 'DOMIAN_MAX' is not a keyword"},
      {"DOMAIN MAX 2 2 2", "line 1: 'DOMAIN' is not a keyword"},
      {"lut-in-video-range", "line 1: 'lut-in-video-range' is not a keyword"},
      {"LUT_OUT_VIDEO", "line 1: 'LUT_OUT_VIDEO' is not a keyword"},
      {"LUT_1D_SIZE 2\nsome text", "line 2: 'some' is not a keyword"},
      {"LUT_IN_VIDEO_RANGE 0", "should have 0 numbers"},
      {"LUT_1D_SIZE 2\nLUT_OUT_VIDEO_RANGE\n0 0 0\n1 1 3e38", "line 2: in full range, 3e+38 does"},
      {"0 0", "line 1: '0 0' should have 3 numbers"},
      {"0 0,5 0", "line 1: '0,5' is not a finite number"},
      {"nan 0 0", "line 1: 'nan' is not a finite number"},
      {"0 0 1e39", "line 1: '1e39' does not fit float32"},
      {"LUT_1D_SIZE 2\nDOMAIN_MIN 0 1 0\n0 0 0\n1 1 1", "line 2: the domain must rise"},
      {"LUT_1D_SIZE 2\nDOMAIN_MAX 2 2 2\nLUT_1D_INPUT_RANGE 0 1\n0 0 0\n1 1 1", "disagrees"},
  };
  for (const auto& [bytes, message] : cases) EXPECT_TRUE(file_.Refuses(bytes, message));
  EXPECT_TRUE(file_.Refuses("", "only a text file's columns", {.axes = 1}));
}

TEST_F(CubeTest, WritesPublishedFilesBackUnchanged) {
  const std::filesystem::path folder = DataFolder("cube");
  if (!exists(folder)) GTEST_SKIP() << folder << " is absent";
  int files = 0;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.extension() != ".cube") continue;
    const NamedTensor cube = Must(ReadTensors(path)).tensors.at(0);
    const NamedTensor again = file_.First(file_.Write(cube.tensor.view(), cube.grid));
    EXPECT_TRUE(Same(again.tensor, cube.tensor)) << path;
    EXPECT_EQ(again.grid, cube.grid) << path;
    ++files;
  }
  EXPECT_GE(files, 10);
}

TEST_F(CubeTest, WritesOnlyWhatTheFormatHolds) {
  std::array<float, 24> values = {};
  const auto refuses = [&](const Grid& grid, const std::string& message) {
    return Fails(WriteTensor(file_.path(), "t", ViewOf(values, {2, 2, 2, 3}), grid),
                 kInvalidArgument, message);
  };
  EXPECT_TRUE(refuses({}, "float32[2, 2, 2, 3] with 0 grid axes"));
  EXPECT_TRUE(refuses({{{}, {}, {Knots{0, 1}}}}, "knots"));
  EXPECT_TRUE(refuses({{{}, {}, {Range{}, Shaper{{}, {0, 1}}}}}, "shaper"));
  values[5] = NAN;
  EXPECT_TRUE(refuses({std::vector<Axis>(3)}, "element 5 is not finite"));
  EXPECT_FALSE(exists(file_.path()));
}

}  // namespace
}  // namespace lutd::test
