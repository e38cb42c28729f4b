#include "client/formats/file_io.h"

#include <iterator>

#include "tests/support/assertions.h"
#include "tests/support/scratch_folder.h"

namespace lutd::test {
namespace {

class WriteFileTest : public testing::Test {
 protected:
  void SetUp() override { std::ofstream(path_) << "old"; }

  std::string Contents() const {
    std::ifstream file(path_);
    return {std::istreambuf_iterator(file), {}};
  }

  const ScratchFolder folder_;
  const std::filesystem::path path_ = folder_.path() / "t.csv";
};

TEST_F(WriteFileTest, AFailureLeavesTheOldFileAndNoOther) {
  const auto fail_half_way = [&](std::ostream& file) {
    file << "half" << std::flush;
    EXPECT_EQ(Contents(), "old");
    return absl::DataLossError("no more");
  };
  EXPECT_TRUE(Fails(formats::TryWriteFile(path_, fail_half_way), kDataLoss));
  EXPECT_EQ(Contents(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(WriteFileTest, KeepsALinkAndThePermissions) {
  using std::filesystem::perms;
  constexpr perms kGiven = perms::owner_read | perms::owner_write | perms::group_read;
  permissions(path_, kGiven);
  const std::filesystem::path link = folder_.path() / "link.csv";
  create_symlink(path_, link);
  Must(formats::WriteFile(link, [](std::ostream& file) { file << "new"; }));
  EXPECT_TRUE(is_symlink(link));
  EXPECT_EQ(Contents(), "new");
  EXPECT_EQ(status(path_).permissions(), kGiven);
}

}  // namespace
}  // namespace lutd::test
