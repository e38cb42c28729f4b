#include <array>
#include <cmath>

#include "client/formats/formats.h"
#include "lutd/limits.h"
#include "lutd/npy.h"
#include "tests/formats/scratch_file.h"

namespace lutd::test {
namespace {

using std::string_literals::operator""s;

class CsvTest : public testing::Test {
 protected:
  const ScratchFile file_{".CSV"};
};

TEST_F(CsvTest, ReadsPublishedTables) {
  const std::filesystem::path folder = DataFolder("csv");
  if (!exists(folder)) GTEST_SKIP() << folder << " is absent";
  int files = 0;
  for (std::filesystem::path path : std::filesystem::directory_iterator(folder)) {
    if (path.extension() == ".npy") continue;
    SCOPED_TRACE(path);
    const FileContents contents = Must(ReadTensors(path));
    EXPECT_EQ(contents.tensors.at(0).name, path.stem());
    EXPECT_EQ(contents.warnings.empty(), path.stem() != "cone_fundamentals_2deg");
    EXPECT_TRUE(
        Same(contents.tensors[0].tensor, Must(ReadNpy(path.replace_extension("expected.npy")))));
    ++files;
  }
  EXPECT_GE(files, 9);
}

TEST_F(CsvTest, ReadsOneTableHoweverItIsSaved) {
  std::string utf16_le = "\xff\xfe";
  std::string utf16_be = "\xfe\xff";
  for (const char c : "x\ty\r\n1\t-2.5\r\n30\t0.25"s) {
    utf16_le += {c, '\0'};
    utf16_be += {'\0', c};
  }
  const std::vector<std::string> files = {
      "1,-2.5\n30,0.25\n",
      "\ufeff1,-2.5\r\n30,0.25",
      "1,-2.5\r30,0.25\r",
      utf16_le,
      utf16_be,
      "Gain; by step, measured\n\nstep,gain\n[-],[dB]\n1,-2.5\n30,0.25\n,\n",
      "# a\n1, -2.5  # b\n% c\n// d\n0x1e, +.25\n",
      "sep=;\nMa\xdf;y\n1;-2,5\n30;0,25\n",
      "1\t-2,5\n30\t0,25\n",
      "1 -2,5\n30 0,25\n",
      "\ufeff\ufeff1,-2.5\n#####\n30,0.25\n\t\n",
      "\"a,b\",\"c\"\n\"1\",\"-2,5\"\n\"30\",\"0,25\"\n",
      "   1   -2.5\t\n  30   0.25\n",
      "1,\t-2.5\n30,\t0.25\n",
      ",1,,-2.5,\n,30,,0.25\n",
      "| x | y |\n|---|---|\n| 1 | \u22122.5 |\n| 30\u00a0| 25E-2 |\n",
  };
  for (const std::string& bytes : files) {
    SCOPED_TRACE(bytes);
    const FileContents contents = Must(file_.Read(bytes));
    EXPECT_TRUE(
        Same(contents.tensors[0].tensor, ViewOf(std::array{1.0, -2.5, 30.0, 0.25}, {2, 2})));
    EXPECT_EQ(contents.warnings.size(), 0);
  }
}

TEST_F(CsvTest, KeepsCharactersWholeThroughALongFile) {
  std::string utf8;
  std::string utf16 = "\xff\xfe";
  const std::vector<int64_t> values(3000, -7);
  for (size_t i = 0; i < values.size(); ++i) {
    utf8 += "\u22127\n";
    utf16 += "\x12\x22\x37\0\n\0"s;
  }
  EXPECT_TRUE(Same(file_.First(utf8).tensor, ViewOf(values)));
  EXPECT_TRUE(Same(file_.First(utf16).tensor, ViewOf(values)));
}

TEST_F(CsvTest, InfersTheDtypeAndShape) {
  EXPECT_TRUE(Same(file_.First("n\n9007199254740993\n-1\n").tensor,
                   ViewOf(std::array<int64_t, 2>{9007199254740993, -1})));
  EXPECT_TRUE(Same(file_.First("1 2").tensor, ViewOf(std::array<int64_t, 2>{1, 2}, {1, 2})));
  EXPECT_TRUE(Same(file_.First("-0\n2.0").tensor, ViewOf(std::array{-0.0, 2.0})));
  EXPECT_TRUE(Same(file_.First("1,5;\n2,5").tensor, ViewOf(std::array{1.5, 2.5})));
  EXPECT_TRUE(
      Same(file_.First("1\n2.0", {DType::kUint8}).tensor, ViewOf(std::array<uint8_t, 2>{1, 2})));
}

TEST_F(CsvTest, WarnsOfWhatItAssumes) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"1,2\n3,\n#N/A,4", "line 2: empty cells became NaN (2 in all)"},
      {"x\n1\n\"\"\n3", "line 3: empty cells became NaN (1 in all)"},
      {"1\n1e-60", "line 2: numbers too small for float32 became zero"},
  };
  for (const auto& [bytes, warning] : cases) {
    const FileContents contents = Must(file_.Read(bytes, {DType::kFloat32}));
    ASSERT_EQ(contents.warnings.size(), 1) << bytes;
    EXPECT_NE(contents.warnings[0].find(".CSV': " + warning), std::string::npos)
        << contents.warnings[0];
  }
  EXPECT_TRUE(std::isnan(file_.First("1,2\n3,").tensor.values<double>()[3]));
}

TEST_F(CsvTest, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"# nothing\n", ".CSV': it has no numbers"},
      {"name,x\nred,1\n", "line 2: 'red' in column 1 ('name') is not a number"},
      {"1,2\n3\n", "line 2: it ends after column 1, but line 1 has a column 2"},
      {"1,2\nTotal,2\n", "line 2: 'Total' in column 1 is not a number"},
      {"1O,2\n3,4\n", "line 1: '1O' in column 1"},
      {"1O\n3\n", "line 1: '1O' in column 1"},
      {"x,y\nabout 1,2\n3,4\n", "line 2: 'about 1' in column 1"},
      {"#REF!,2\n3,4\n", "line 1: '#REF!' in column 1"},
      {"1,x\n3,4\n", "line 1: 'x' in column 2"},
      {"1,2\n#DIV/0!,4\n", "line 2: '#DIV/0!'"},
      {"1;2\n#WERT!;4\n", "line 2: '#WERT!'"},
      {"1;2\n#NV;4\n", "line 2: '#NV'"},
      {"1,2\n####,4\n", "line 2: '####'"},
      {"\u20131.5\n2.5\n", "line 1: "},
      {"x,y\n\u20ac1,\u20ac2\n3,4\n", "line 2: "},
      {"1\t#ff0000\n", "line 1: '#ff0000'"},
      {"1\n9223372036854775808\n", "line 2: '9223372036854775808' in column 1 does not fit int64"},
      {"0.5\n9007199254740993\n", "does not fit float64, which would round this integer"},
      {"1e400\n", "line 1: '1e400' in column 1 does not fit float64: it is too large"},
      {"1\0\n\0"s, "line 1: it has a zero byte"},
      {"\xff\xfe\x31\0\n\0\x32"s, "line 2: "},
      {"y\n\x96\x31.5\n2.5\n", "line 2: "},
      {"FF\nA0\n10\n", "line 2: 'A0'"},
      {"PK\3\4", ".xlsx"},
  };
  for (const auto& [bytes, message] : cases) EXPECT_TRUE(file_.Refuses(bytes, message));
  EXPECT_TRUE(file_.Refuses("1,2\n3,", "line 2: the empty cell in column 2", {DType::kInt8}));
  EXPECT_TRUE(file_.Refuses("256", "the integers from 0 to 255", {DType::kUint8}));
  EXPECT_TRUE(file_.Refuses("1", "cannot be read as complex64", {DType::kComplex64}));
}

TEST_F(CsvTest, SortsRowsIntoAGrid) {
  const NamedTensor plane = file_.First("x,y,v\n2,0.1,3\n-1,7,2\n2,7,4\n-1,0.1,1", {.axes = 2});
  EXPECT_TRUE(Same(plane.tensor, ViewOf(std::array<int64_t, 4>{1, 2, 3, 4}, {2, 2})));
  EXPECT_EQ(plane.grid, (Grid{{{.positions = Knots{-1, 2}, .name = "x"},
                               {.positions = Knots{0.1, 7}, .name = "y"}}}));

  const NamedTensor curves = file_.First("0.3 3 4\n0.1 1 2", {DType::kUint8, 1});
  EXPECT_TRUE(Same(curves.tensor, ViewOf(std::array<uint8_t, 4>{1, 2, 3, 4}, {2, 2})));
  EXPECT_EQ(curves.grid, (Grid{{{Knots{0.1, 0.3}}}}));

  EXPECT_TRUE(file_.Refuses("1,5\n2,6\n1,7", "line 3: the point (1) is on an earlier line too",
                            {.axes = 1}));
  EXPECT_TRUE(
      file_.Refuses("1,1,0\n1,2,0\n2,1,0", "2 x 2 points, but no line has (2, 2)", {.axes = 2}));
  EXPECT_TRUE(
      file_.Refuses("1,5\n,6", "line 2: the empty cell in column 1 is a coord", {.axes = 1}));
  EXPECT_TRUE(file_.Refuses("1,5", "needs 3 columns", {.axes = 2}));
}

TEST_F(CsvTest, TakesAsManyCoordinatesAsAGridHasAxes) {
  std::string row = "7";
  for (size_t axis = 0; axis < kMaxGridAxes; ++axis) row += ",7";
  EXPECT_EQ(file_.First(row, {.axes = kMaxGridAxes}).grid.axes.size(), kMaxGridAxes);
  EXPECT_TRUE(file_.Refuses(row + ",7", "a grid has at most", {.axes = kMaxGridAxes + 1}));
}

TEST_F(CsvTest, GivesTheHeadingsOfPoints) {
  using Names = std::vector<std::string>;
  const auto headings = [](const char* text) {
    formats::TextInput input{DType::kFloat64};
    EXPECT_TRUE(formats::ParseCsv(text, {}, &input).ok()) << text;
    return input.coordinates;
  };
  for (const char* text :
       {"x,y\n1,2", "Title\nx,y\n1,2", "x,y\n,dB\n1,2", "x,y\nm,s\n1,2", "Gain report\nx y\n1 2",
        ",x,y\n0,1,2", "\"x\" \"y\"\n\"1\" 7 8", "x,,y\n1,,2"}) {
    EXPECT_EQ(headings(text), (Names{"x", "y"})) << text;
  }
  for (const char* text : {"1,2", "x\n1", "Title\n1,2,3", "Wind speed  Gain\n1  2"}) {
    EXPECT_EQ(headings(text), Names{}) << text;
  }
  EXPECT_EQ(headings("x,,z\n1,2,3"), (Names{"x", "?", "z"}));
}

TEST_F(CsvTest, NamesEachAxisAfterItsHeading) {
  const Grid grid =
      file_.First("v,x,Ma\xdf\n1,2,3", {.axes = 2, .text = {.columns = {"3", "x", "1"}}}).grid;
  EXPECT_EQ(grid.axes[0].name, "Ma\ufffd");
  EXPECT_EQ(grid.axes[1].name, "x");
  EXPECT_EQ(file_.First("x,0,5,9\n10,1,2,3", {.axes = 2}).grid.axes[1].name, "");
}

TEST_F(CsvTest, WritesWhatReadsBackTheSame) {
  const std::array values = {1.0, -0.0, 1e300, 123456789012345678.0};
  const TensorView table = ViewOf(values, {2, 2});
  EXPECT_EQ(file_.Write(ViewOf(std::array{1, 2, 3, 4}, {2, 1, 2})), "1,2\n3,4\n");
  for (const char* extension : {".csv", ".tsv", ".txt"}) {
    const ScratchFile file(extension);
    EXPECT_TRUE(Same(file.First(file.Write(table)).tensor, table));
  }
  EXPECT_TRUE(Fails(WriteTensor(file_.path(), "t", {{DType::kComplex128, {2}}, table.bytes}),
                    kInvalidArgument, "use .npy"));
  EXPECT_TRUE(Fails(WriteTensor("t.xlsx", "t", table), kInvalidArgument, "must end"));
}

TEST(UnknownExtension, IsNpyOrText) {
  const std::array<int64_t, 2> values = {4, 5};
  const ScratchFile file(".dat");
  EXPECT_TRUE(Same(file.First("4\n5\n").tensor, ViewOf(values)));
  EXPECT_TRUE(Same(file.First(ScratchFile(".npy").Write(ViewOf(values))).tensor, ViewOf(values)));
}

}  // namespace
}  // namespace lutd::test
