// The file of `lutctl export`: the steps of a transaction that puts its tables, each with a
// checksum. docs/files.md describes the layout.
#pragma once

#include <cstdint>
#include <istream>
#include <ostream>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "lutd/v1/table.pb.h"

namespace lutd::formats {

// Write a put without data, then its `data` steps, likewise for each other table, and a commit.
class ExportWriter {
 public:
  explicit ExportWriter(std::ostream& file);

  absl::Status Write(const v1::UpdateRequest& step) {
    return WriteRecord(step.SerializeAsString());
  }
  absl::Status WriteRecord(const std::string& message);

 private:
  std::ostream& file_;
  uint32_t crc32_ = 0;
};

class ExportReader {
 public:
  explicit ExportReader(std::istream& file) : file_(file) {}

  // Returns the next step, in the order above. The commit comes only if the whole file is sound.
  absl::StatusOr<v1::UpdateRequest> Next();

  uint64_t read_bytes() const { return read_bytes_; }

 private:
  absl::Status ReadSignature();
  absl::StatusOr<std::string> ReadField(uint64_t size_bytes, const char* what);
  absl::StatusOr<std::string> ReadRecord();
  absl::Status CheckOrder(const v1::UpdateRequest& step);

  std::istream& file_;
  uint64_t read_bytes_ = 0;
  uint32_t crc32_ = 0;
  std::set<std::string> names_;
  uint64_t missing_bytes_ = 0;  // Of the last table.
};

}  // namespace lutd::formats
