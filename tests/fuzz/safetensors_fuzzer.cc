// A .safetensors file, or if the input starts with a brace, an index of them.
#include <array>
#include <sstream>

#include "client/formats/formats.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/scratch_input.h"

namespace lutd::test {
namespace {

// Makes two shards for an index to name, and a link to a third that is outside its folder.
bool MakeShards(const std::filesystem::path& folder) {
  static const ScratchFolder kOutside;
  const std::array<float, 2> values = {1, 2};
  LUTD_CHECK(WriteTensor(folder / "1.safetensors", "a", ViewOf(values)).ok());
  LUTD_CHECK(WriteTensor(folder / "2.safetensors", "b", ViewOf(values)).ok());
  LUTD_CHECK(WriteTensor(kOutside.path() / "3.safetensors", "c", ViewOf(values)).ok());
  create_symlink(kOutside.path() / "3.safetensors", folder / "3.safetensors");
  return true;
}

void CheckIndex(std::string_view bytes) {
  const std::filesystem::path index = SaveInput("index.json", bytes);
  [[maybe_unused]] static const bool kHasShards = MakeShards(index.parent_path());
  const absl::StatusOr<FileContents> contents = ReadTensors(index);
  CheckResult(contents);
  if (!contents.ok()) return;
  for (const NamedTensor& read : contents->tensors) LUTD_CHECK(read.name != "c");
}

}  // namespace
}  // namespace lutd::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string bytes(data, size);
  if (bytes.starts_with('{')) {
    lutd::test::CheckIndex(bytes);
    return 0;
  }
  std::istringstream file(bytes);
  lutd::test::CheckResult(lutd::formats::ReadSource({.path = "input.safetensors", .stream = &file},
                                                    {}, lutd::formats::Wanted::kTables));
  return 0;
}
