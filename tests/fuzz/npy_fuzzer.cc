// Arrays in .npy, .npz and PNG files. The input's first bytes pick the reader.
#include <png.h>
#include <zlib.h>

#include <sstream>
#include <string>

#include "client/formats/formats.h"
#include "client/formats/png_file.h"
#include "client/formats/print_rows.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/scratch_input.h"

namespace lutd::test {
namespace {

// Gives each chunk its right CRC-32, without which libpng would refuse every mutation.
std::string WithPngChecksums(std::string file) {
  auto* const bytes = reinterpret_cast<Bytef*>(file.data());
  for (size_t at = 8; at + 12 <= file.size();) {
    const size_t length = png_get_uint_32(bytes + at);
    if (at + 12 + length > file.size()) break;
    png_save_uint_32(bytes + at + 8 + length, crc32_z(0, bytes + at + 4, 4 + length));
    at += 12 + length;
  }
  return file;
}

void CheckArray(const absl::StatusOr<Tensor>& tensor) {
  if (!tensor.ok()) {
    CheckMessage(std::string(tensor.status().message()));
    return;
  }
  LUTD_CHECK(tensor->bytes.size() == tensor->spec.size_bytes());
  if (tensor->spec.dtype != DType::kRecord || tensor->bytes.empty()) return;
  std::ostringstream text;
  formats::PrintRows(tensor->view(), 1, text);
  LUTD_CHECK(text.view().find_first_of("\n\x1b") == text.view().size() - 1);
}

}  // namespace
}  // namespace lutd::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace test = lutd::test;
  const std::string bytes(data, size);
  if (bytes.starts_with("PK")) {
    test::CheckResult(lutd::ReadTensors(test::SaveInput("input.npz", bytes)));
  } else if (bytes.starts_with("\x89PNG")) {
    test::CheckArray(lutd::formats::ParsePng(test::WithPngChecksums(bytes)));
  } else {
    std::istringstream file(bytes);
    test::CheckArray(lutd::formats::ParseNpy(file, size));
  }
  return 0;
}
