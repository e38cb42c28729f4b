#include "client/formats/formats.h"
#include "tests/fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  // The options come from the length, so that seeds stay plain text.
  lutd::ReadOptions options{.axes = static_cast<uint32_t>(size % 4)};
  if (const size_t dtype = size / 4 % 16; dtype != 0)
    options.dtype = static_cast<lutd::DType>(dtype);
  lutd::test::CheckResult(lutd::formats::ParseCsv({data, size}, {}));
  lutd::test::CheckResult(lutd::formats::ParseCsv({data, size}, options));
  return 0;
}
