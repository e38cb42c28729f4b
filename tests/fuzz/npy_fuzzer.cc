#include <sstream>

#include "client/formats/formats.h"
#include "tests/fuzz/invariants.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::istringstream file(std::string(data, size));
  const absl::StatusOr<lutd::Tensor> tensor = lutd::formats::ParseNpy(file, size);
  if (tensor.ok()) {
    LUTD_CHECK(tensor->bytes.size() == tensor->spec.size_bytes());
  } else {
    lutd::test::CheckMessage(std::string(tensor.status().message()));
  }
  return 0;
}
