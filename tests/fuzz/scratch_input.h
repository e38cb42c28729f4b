// For the readers that need their input as a file.
#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include "tests/support/scratch_folder.h"

namespace lutd::test {

// All files are in one folder, which lasts as long as the fuzzer.
inline std::filesystem::path SaveInput(const char* name, std::string_view bytes) {
  static const ScratchFolder kFolder;
  std::filesystem::path path = kFolder.path() / name;
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace lutd::test
