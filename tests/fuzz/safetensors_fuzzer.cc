#include <sstream>

#include "client/formats/formats.h"
#include "tests/fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::istringstream file(std::string(data, size));
  lutd::test::CheckResult(lutd::formats::ParseSafetensors(file, std::nullopt));
  return 0;
}
