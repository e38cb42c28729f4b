#include "client/formats/export_file.h"

#include <cstring>
#include <string_view>

#include "client/formats/file_io.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "common/schemas.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"

namespace lutd::formats {
namespace {

constexpr std::string_view kSignature = "\x89LUTD\r\n\x1a";  // No text starts like this.
constexpr uint32_t kExportFormat = 1;

// Holds a piece of data or the largest grid, and bounds what Protobuf can make of a record.
constexpr uint32_t kMaxRecordBytes = 4 * kMiB;
static_assert(kChunkBytes < kMaxRecordBytes / 2 &&
              kMaxGridNumbers * sizeof(double) <= kMaxRecordBytes / 2);

std::string EncodeWord(uint32_t word) { return {reinterpret_cast<char*>(&word), sizeof word}; }

uint32_t DecodeWord(const std::string& bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes.data(), sizeof word);
  return word;
}

absl::Status Damaged(const auto&... why) { return Invalid("it is damaged: ", why...); }

// A file says what its tables are. Whether they may replace others is for whoever imports it.
absl::Status CheckExportedPut(const v1::PutTable& put) {
  LUTD_RETURN_IF_ERROR(CheckName(put.name()));
  if (put.has_if_generation() || !put.if_catalog_id().empty() || put.drop_grid() ||
      put.drop_keys() || !put.table().data().empty() || !put.has_crc32()) {
    return Damaged("table ", Quote(put.name()), " is not described as an export does it");
  }
  return AboutTable(put.name(), convert::FromProto(put.grid()).status());
}

absl::StatusOr<uint64_t> DataBytesOf(const v1::PutTable& put) {
  LUTD_ASSIGN_OR_RETURN(const TensorView table, convert::FromProto(put.table()));
  LUTD_ASSIGN_OR_RETURN(const Schema schema, convert::FromProto(put.schema()));
  LUTD_RETURN_IF_ERROR(CheckTableSpec(table.spec));
  LUTD_RETURN_IF_ERROR(CheckSchema(table.spec, schema));
  return DataBytes(table.spec, schema);
}

}  // namespace

ExportWriter::ExportWriter(std::ostream& file) : file_(file) {
  file_ << kSignature << EncodeWord(kExportFormat);
}

absl::Status ExportWriter::WriteRecord(const std::string& message) {
  const std::string length = EncodeWord(message.size());
  crc32_ = Crc32(convert::BytesOf(message), Crc32(convert::BytesOf(length), crc32_));
  file_ << length << message << EncodeWord(crc32_);
  return file_ ? absl::OkStatus() : LastSystemError();
}

absl::StatusOr<v1::UpdateRequest> ExportReader::Next() {
  if (read_bytes_ == 0) LUTD_RETURN_IF_ERROR(ReadSignature());
  LUTD_ASSIGN_OR_RETURN(const std::string record, ReadRecord());
  v1::UpdateRequest step;
  if (!step.ParseFromString(record)) return Damaged("a record does not parse");
  // A later kind of table must not arrive without what makes it so.
  const size_t whole_bytes = step.ByteSizeLong();
  step.DiscardUnknownFields();
  if (step.ByteSizeLong() != whole_bytes) {
    return Invalid("it describes a table in a way that only a later release of lutd knows");
  }
  LUTD_RETURN_IF_ERROR(CheckOrder(step));
  return step;
}

absl::Status ExportReader::ReadSignature() {
  const absl::StatusOr<std::string> signature = ReadField(kSignature.size(), "signature");
  if (file_.bad()) return signature.status();
  if (!signature.ok() || *signature != kSignature) {
    return Invalid("it is not a file from `lutctl export`; `lutctl put` takes other files");
  }
  LUTD_ASSIGN_OR_RETURN(const std::string format, ReadField(sizeof(uint32_t), "format"));
  if (DecodeWord(format) == kExportFormat) return absl::OkStatus();
  return Invalid("it has format ", DecodeWord(format), ", and this release reads ", kExportFormat);
}

absl::StatusOr<std::string> ExportReader::ReadField(uint64_t size_bytes, const char* what) {
  std::string bytes;
  LUTD_RETURN_IF_ERROR(ReadExactly(file_, size_bytes, what, bytes));
  read_bytes_ += size_bytes;
  return bytes;
}

absl::StatusOr<std::string> ExportReader::ReadRecord() {
  const uint64_t start = read_bytes_;
  LUTD_ASSIGN_OR_RETURN(const std::string length,
                        ReadField(sizeof(uint32_t), "next record's length"));
  if (DecodeWord(length) > kMaxRecordBytes) {
    return Damaged("the record at byte ", start, " claims ", DecodeWord(length), " bytes");
  }
  LUTD_ASSIGN_OR_RETURN(std::string message, ReadField(DecodeWord(length), "last record"));
  LUTD_ASSIGN_OR_RETURN(const std::string crc32, ReadField(sizeof(uint32_t), "last checksum"));
  crc32_ = Crc32(convert::BytesOf(message), Crc32(convert::BytesOf(length), crc32_));
  if (DecodeWord(crc32) != crc32_) {
    return Damaged("the record at byte ", start, " does not match its CRC-32");
  }
  return message;
}

absl::Status ExportReader::CheckOrder(const v1::UpdateRequest& step) {
  if (step.has_data()) {
    if (names_.empty() || step.data().size() > missing_bytes_) {
      return Damaged("it has data that belongs to no table");
    }
    missing_bytes_ -= step.data().size();
    return absl::OkStatus();
  }
  if (missing_bytes_ != 0) return Damaged("a table lacks its last ", missing_bytes_, " bytes");
  if (step.has_commit()) {
    const bool is_at_end = file_.peek() == std::istream::traits_type::eof();
    return is_at_end ? absl::OkStatus() : Damaged("more follows its end, at byte ", read_bytes_);
  }
  if (!step.has_put_table()) return Damaged("a record is neither a table nor its data");
  const v1::PutTable& put = step.put_table();
  LUTD_RETURN_IF_ERROR(CheckExportedPut(put));
  const absl::StatusOr<uint64_t> data_bytes = DataBytesOf(put);
  if (!data_bytes.ok()) return AboutTable(put.name(), data_bytes.status());
  missing_bytes_ = *data_bytes;
  if (!names_.insert(put.name()).second) return Damaged("it has ", Quote(put.name()), " twice");
  return CheckLimit("the number of tables", names_.size(), kMaxTables);
}

}  // namespace lutd::formats
