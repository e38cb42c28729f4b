#include <sstream>
#include <string_view>

#include "client/formats/export_file.h"
#include "proto/convert/convert.h"
#include "tests/fuzz/invariants.h"

namespace {

// A file that is accepted has exactly the data that its tables call for.
void CheckExport(const std::string& bytes) {
  std::istringstream file(bytes);
  lutd::formats::ExportReader reader(file);
  for (uint64_t missing_bytes = 0;;) {
    const absl::StatusOr<lutd::v1::UpdateRequest> step = reader.Next();
    if (!step.ok()) {
      lutd::test::CheckMessage(std::string(step.status().message()));
      return;
    }
    if (step->has_data()) {
      LUTD_CHECK(step->data().size() <= missing_bytes);
      missing_bytes -= step->data().size();
      continue;
    }
    LUTD_CHECK(missing_bytes == 0);
    if (step->has_commit()) break;
    const lutd::v1::PutTable& put = step->put_table();
    missing_bytes = lutd::DataBytes(lutd::convert::FromProto(put.table()).value().spec,
                                    lutd::convert::FromProto(put.schema()).value());
  }
  LUTD_CHECK(reader.read_bytes() == bytes.size());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  CheckExport({data, size});
  // No mutation gets past a checksum. So the input is also cut into records, each after a byte that
  // gives its length, and those are given the right checksums.
  std::ostringstream file;
  lutd::formats::ExportWriter writer(file);
  for (std::string_view rest(data, size); !rest.empty();) {
    const std::string_view record = rest.substr(1, static_cast<uint8_t>(rest[0]));
    LUTD_CHECK(writer.WriteRecord(std::string(record)).ok());
    rest.remove_prefix(1 + record.size());
  }
  CheckExport(file.str());
  return 0;
}
