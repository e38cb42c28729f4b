#include "lutd/npy.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

#include "client/formats/print_rows.h"
#include "common/crc32.h"
#include "tests/formats/scratch_file.h"
#include "tests/support/assertions.h"
#include "tests/support/random.h"

namespace lutd::test {
namespace {

class NpyTest : public testing::Test {
 protected:
  absl::StatusOr<Tensor> Read(const std::string& contents) {
    std::ofstream(path_, std::ios::binary) << contents;
    return ReadNpy(path_);
  }

  static std::string File(const std::string& descr, const std::string& shape,
                          const std::string& data) {
    const std::string header =
        "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}\n";
    return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
           data;
  }

  Tensor RoundTrip(const Tensor& tensor) {
    Must(WriteNpy(path_, tensor.view()));
    return Must(ReadNpy(path_));
  }

  const ScratchFile file_{".npy"};
  const std::filesystem::path path_ = file_.path();
};

TEST_F(NpyTest, ReadsFilesFromManyWriters) {
  const std::filesystem::path folder = DataFolder("npy");
  if (!exists(folder)) GTEST_SKIP() << folder << " is absent";
  struct File {
    const char* name;
    const char* spec;
    uint32_t crc32;
  };
  const std::vector<File> files = {
      {"numpy_win64python2", "float64[2]", 0xafa5044f},
      {"npzjl_linspace_v2", "float64[11]", 0xe59ca430},
      {"numsharp_v3_int32", "int32[2, 3]", 0x850cf83d},
      {"numsharp_empty", "float64[0]", 0},
      {"numsharp_empty2d", "float32[0, 4]", 0},
      {"ndarray_f64_be_fortran", "float64[2, 3, 4]", 0x5941b5ab},
      {"ndarray_c128_be", "complex128[2, 3, 4]", 0x93dd256a},
      {"xtensor_bool_fortran", "bool[3, 3, 3]", 0x311d9b58},
      {"xtensor_uint64", "uint64[5]", 0xa3668327},
      {"npyjs_float16", "float16[65, 65]", 0x69d3be06},
      {"npyjs_int16_5d", "int16[4, 4, 4, 4, 4]", 0xed500a04},
      {"npyio_scalar", "float32[]", 0xe4cb510a},
      {"npyio_nans_inf", "float64[4]", 0xe54b683f},
      {"matlab_sine_uint8", "uint8[10000, 1]", 0xef82e55d},
      {"scipy_levy_fortran", "float64[4590, 5]", 0x5b482734},
      {"scipy_structured", "record72[126]", 0x0ab4c172},
      {"skimage_ball_decompositions", "uint8[101, 3]", 0x759eef65},
      {"libnpy_unicode", "record8[5, 2, 5]", 0xdf0044a5},
  };
  for (const auto& [name, spec, crc] : files) {
    SCOPED_TRACE(name);
    const Tensor tensor = Must(ReadNpy(folder / (std::string(name) + ".npy")));
    EXPECT_EQ(ToString(tensor.spec), spec);
    EXPECT_EQ(Crc32(tensor.bytes), crc);
    EXPECT_TRUE(Same(RoundTrip(tensor), tensor));
  }
  EXPECT_TRUE(Fails(ReadNpy(folder / "numpy_object.npy"), kInvalidArgument, "objects"));
}

TEST_F(NpyTest, SaysWhatIsWrong) {
  const auto refuses = [&](const std::string& contents, const std::string& text) {
    return Fails(Read(contents), kInvalidArgument, text);
  };
  EXPECT_TRUE(Fails(ReadNpy(path_), kNotFound, path_.filename()));
  EXPECT_TRUE(refuses("", "not a .npy file"));
  EXPECT_TRUE(refuses("PK\3\4....", ".npz"));
  EXPECT_TRUE(refuses("\x93NUMPY\4.", "format 4"));
  EXPECT_TRUE(refuses(File("'<i2'", "(2,)", "abc"), "takes 4 bytes, and 3 are there"));
  EXPECT_TRUE(refuses(File("'<i2'", "(2,)", "abcde"), "more follows"));
  EXPECT_TRUE(refuses(File("'<i8'", "(4611686018427387904, 4)", ""), "cut short"));
  EXPECT_TRUE(refuses(File("'<i2'", "(-1,)", ""), "header"));
  EXPECT_TRUE(refuses(File("'<i2'", "('a',)", ""), "not a shape"));
  EXPECT_TRUE(refuses(File("'<q2'", "(0,)", ""), "'<q2' is not a NumPy dtype"));
  EXPECT_TRUE(refuses(File("'<f16'", "(0,)", ""), "save it as float64"));
  EXPECT_TRUE(refuses(File("'>c32'", "(0,)", ""), "save it as complex128"));
  EXPECT_TRUE(
      Fails(Read(File("'<i2'", "(1,1,1,1,1,1,1,1,1)", "")), kResourceExhausted, "rank is 9"));
  EXPECT_TRUE(refuses(File("[('a', '<i2'), ('b', '|O')]", "(0,)", ""), "Python objects"));
}

TEST_F(NpyTest, NeverCrashesOnADamagedFile) {
  const std::string whole =
      File("[('a', '>u2', (2,)), ('b', [('c', '|S1')])]", "(2, 1)", "0123456789");
  ASSERT_EQ(ToString(Must(Read(whole)).spec), "record5[2, 1]");
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(Read(whole.substr(0, size)).ok());
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    std::string damaged = whole;
    damaged[random.Below(whole.size())] = random.Pick(std::string_view("[](){}',:\\ 09OU\xff"));
    const absl::StatusOr<Tensor> tensor = Read(damaged);
    EXPECT_TRUE(!tensor.ok() || tensor->bytes.size() == tensor->spec.size_bytes()) << damaged;
  }
}

TEST_F(NpyTest, WritesOnlyTrueDescriptions) {
  for (const char* description : {"", "'|O'", "'<U3'", "'|S8', 'shape': (9,)"}) {
    const Tensor tensor = Random(1).Fill({DType::kRecord, {2}, {8, description}});
    EXPECT_EQ(RoundTrip(tensor).spec.record, (Record{8, "'|V8'"})) << description;
  }
}

TEST_F(NpyTest, WidensWhatNumPyLacks) {
  const std::array<uint16_t, 2> bits = {0x3fc0, 0xc020};
  const Tensor tensor{{DType::kBfloat16, {2}},
                      {ViewOf(bits).bytes.begin(), ViewOf(bits).bytes.end()}};
  EXPECT_TRUE(Same(RoundTrip(tensor), ViewOf(std::array{1.5F, -2.5F})));
}

TEST_F(NpyTest, TakesRawBytesForAFloatOnlyIfTold) {
  const std::string bytes = File("'<V2'", "(2,)", std::string("\x80\x3f\0\x40", 4));
  const Tensor tensor = file_.First(bytes, {DType::kBfloat16}).tensor;
  EXPECT_EQ(tensor.spec, (TensorSpec{DType::kBfloat16, {2}}));
  EXPECT_TRUE(Same(RoundTrip(tensor), ViewOf(std::array{1.F, 2.F})));
  EXPECT_EQ(ToString(file_.First(bytes).tensor.spec), "record2[2]");
  EXPECT_EQ(Must(file_.Read(bytes)).warnings.size(), 1);
  for (const DType other : {DType::kFloat16, DType::kFloat32, DType::kFloat8E4M3, DType::kInt16}) {
    EXPECT_TRUE(file_.Refuses(bytes, "--dtype bfloat16", {other}));
  }
}

TEST(Text, PrintsOneRowALine) {
  const auto print = [](const TensorView& tensor, uint64_t rows) {
    std::ostringstream out;
    formats::PrintRows(tensor, rows, out);
    return out.str();
  };
  EXPECT_EQ(print(ViewOf(std::array<int8_t, 4>{-128, 0, 65, 127}), 2), "-128 0\n65 127\n");
  EXPECT_EQ(print(ViewOf(std::array{0.1F, 1e30F}), 1), "0.1 1e+30\n");
  const std::array parts = {1.5F, -2.0F};
  EXPECT_EQ(print({{DType::kComplex64, {1}}, ViewOf(parts).bytes}, 1), "1.5-2j\n");
  EXPECT_EQ(print({{DType::kRecord, {2}, {4}}, ViewOf(parts).bytes}, 2), "0000c03f\n000000c0\n");
  const auto record = [&](const char* description) {
    return print({{DType::kRecord, {1}, {8, description}}, ViewOf(parts).bytes}, 1);
  };
  EXPECT_EQ(record("[('', '|V2'), ('n', '>u2'), ('none', '<f4', (9, 0)), ('x', '<f4')]"),
            "49215 -2\n");
  EXPECT_EQ(record("[('x', '<f4', (3,))]"), "0000c03f000000c0\n");  // Its size is wrong.
}

}  // namespace
}  // namespace lutd::test
