#include "client/formats/formats.h"
#include "tests/fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  lutd::test::CheckResult(lutd::formats::ParseCube({data, size}));
  return 0;
}
