#include <array>

#include "lutd/npy.h"
#include "tests/formats/scratch_file.h"
#include "tests/support/random.h"

namespace lutd::test {
namespace {

class SafetensorsTest : public testing::Test {
 protected:
  static std::string File(const std::string& header, const std::string& data) {
    return static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
  }

  static std::string Entry(const std::string& name, const std::string& dtype,
                           const std::string& shape, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
           R"(],"data_offsets":[)" + offsets + "]}";
  }

  const ScratchFile file_{".safetensors"};
};

TEST_F(SafetensorsTest, ReadsPublishedFiles) {
  const std::filesystem::path folder = DataFolder("safetensors");
  if (!exists(folder)) GTEST_SKIP() << folder << " is absent";
  EXPECT_EQ(Must(ReadTensors(folder / "all_dtypes.safetensors")).tensors.size(), 36);
  int tensors = 0;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.extension() != ".npy") continue;
    const std::filesystem::path names = path.stem().stem();  // FILE.TENSOR
    ReadOptions options{.tensor = names.extension().string().substr(1)};
    if (options.tensor->starts_with("bfloat") || options.tensor->starts_with("float8")) {
      options.dtype = DType::kFloat32;
    }
    const FileContents contents =
        Must(ReadTensors((folder / names).replace_extension("safetensors"), options));
    EXPECT_TRUE(Same(contents.tensors.at(0).tensor, Must(ReadNpy(path)))) << path;
    ++tensors;
  }
  EXPECT_GE(tensors, 15);
}

TEST_F(SafetensorsTest, KeepsEveryDtypeThatItHas) {
  for (auto i = static_cast<int>(DType::kBool); i <= static_cast<int>(DType::kComplex64); ++i) {
    const Tensor tensor = Random(i).Fill({static_cast<DType>(i), {3, 2}});
    const NamedTensor read = file_.First(file_.Write(tensor.view()));
    EXPECT_EQ(read.name, "t");
    EXPECT_TRUE(Same(read.tensor, tensor));
  }
  EXPECT_TRUE(Fails(WriteTensor(file_.path(), "t", {{DType::kComplex128, {0}}, {}}),
                    kInvalidArgument, "no dtype for complex128"));
}

TEST_F(SafetensorsTest, PicksOneTensor) {
  const std::string bytes =
      File("{" + Entry("a", "F4", "2", "1,2") + "," + Entry("b", "U8", "1", "0,1") + "}", "\7x");
  EXPECT_TRUE(Same(file_.First(bytes, {.tensor = "b"}).tensor, ViewOf(std::array<uint8_t, 1>{7})));
  EXPECT_TRUE(file_.Refuses(bytes, "tensor 'a': it has dtype 'F4'", {.tensor = "a"}));
  const FileContents all = Must(file_.Read(bytes));
  ASSERT_EQ(all.tensors.size(), 1);
  EXPECT_EQ(all.tensors[0].name, "b");
  EXPECT_NE(all.warnings.at(0).find("left out tensor 'a'"), std::string::npos);
  EXPECT_TRUE(
      Fails(file_.Read(bytes, {.tensor = "c"}), kNotFound, "no tensor named 'c', only 'b', 'a'"));
}

TEST_F(SafetensorsTest, ConvertsOnlyWhatFits) {
  const std::string bytes = file_.Write(ViewOf(std::array<int16_t, 2>{-3, 300}));
  EXPECT_TRUE(Same(file_.First(bytes, {DType::kFloat32}).tensor, ViewOf(std::array{-3.F, 300.F})));
  EXPECT_TRUE(file_.Refuses(bytes, "'t': element 1: 300 does not fit int8", {DType::kInt8}));
}

TEST_F(SafetensorsTest, SaysWhatIsWrong) {
  const auto one = [](const char* shape, const char* offsets, const char* data) {
    return File("{" + Entry("a", "I16", shape, offsets) + "}", data);
  };
  EXPECT_TRUE(file_.Refuses("", "cut short"));
  EXPECT_TRUE(file_.Refuses("version https://git-lfs", "not a .safetensors file"));
  EXPECT_TRUE(file_.Refuses(File("{", ""), "not a JSON object"));
  EXPECT_TRUE(file_.Refuses(File("{}", ""), "no tensors"));
  EXPECT_TRUE(file_.Refuses(File(R"({"a":1})", ""), "tensor 'a' needs a dtype"));
  EXPECT_TRUE(file_.Refuses(one("-1", "0,2", "xx"), "tensor 'a' needs a dtype"));
  EXPECT_TRUE(file_.Refuses(one("[1]", "0,2", "xx"), "tensor 'a' needs a dtype"));
  EXPECT_TRUE(file_.Refuses(one("1", "0,1,2", "xx"), "tensor 'a' needs a dtype"));
  EXPECT_TRUE(file_.Refuses(File(R"({"a":{"dtype":"U8","data_offsets":[0,1]}})", "x"), "a shape"));
  EXPECT_TRUE(file_.Refuses(File("{} {}", ""), "not a JSON object: see its byte 4"));
  EXPECT_TRUE(file_.Refuses(
      File("{" + Entry("a", "U8", "1", "0,1") + "," + Entry("a", "U8", "1", "1,2") + "}", "xx"),
      "two tensors named 'a'"));
  EXPECT_TRUE(file_.Refuses(one("1", "0,2", "x"), "cut short: its tensors take 2 bytes, and 1"));
  EXPECT_TRUE(file_.Refuses(one("1", "0,2", "xxx"), "take 2 bytes, and 3"));
  EXPECT_TRUE(file_.Refuses(one("1", "1,3", "xxx"), "starts at byte 1"));
  EXPECT_TRUE(file_.Refuses(one("2", "0,2", "xx"), "has 2 bytes, but int16[2] takes 4"));
}

}  // namespace
}  // namespace lutd::test
