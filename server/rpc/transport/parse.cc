#include "server/rpc/transport/parse.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include <cstdint>

#include "common/checks.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::rpc {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// Enough for the largest grid, even if its numbers are not packed. This many take about 20 MiB.
constexpr uint64_t kMaxParts = kMaxGridNumbers + 1024;
// A byte of packed integers may take eight, and a field sixty-four.
constexpr uint32_t kPackedBytesPerPart = 8;

enum WireType : uint8_t {
  kVarint = 0,
  kFixed64 = 1,
  kDelimited = 2,
  kGroup = 3,
  kGroupEnd = 4,
  kFixed32 = 5
};

// Stops at the limit, or where the bytes make no sense; the parser will stop there too. No message
// of ours contains itself, so the depth is bounded.
void CountParts(CodedInputStream& input, const Descriptor& type, uint64_t& parts) {
  int group_depth = 0;  // Unknown to our messages, and so are the fields within.
  for (uint32_t tag = 0; parts <= kMaxParts && (tag = input.ReadTag()) != 0; ++parts) {
    const uint32_t wire_type = tag % 8;
    uint64_t value = 0;
    if ((wire_type == kVarint || wire_type == kDelimited) && !input.ReadVarint64(&value)) return;
    if (wire_type == kFixed64 || wire_type == kFixed32) input.Skip(wire_type == kFixed64 ? 8 : 4);
    if (wire_type == kGroup) ++group_depth;
    if (wire_type == kGroupEnd) --group_depth;
    if (wire_type != kDelimited) continue;
    if (value > INT32_MAX) return;

    const auto length = static_cast<int>(value);
    const FieldDescriptor* const field =
        group_depth == 0 ? type.FindFieldByNumber(static_cast<int>(tag / 8)) : nullptr;
    if (field != nullptr && field->message_type() != nullptr) {
      const CodedInputStream::Limit outer = input.PushLimit(length);
      CountParts(input, *field->message_type(), parts);
      input.PopLimit(outer);
      continue;
    }
    if (field != nullptr && field->is_packable() && field->type() != FieldDescriptor::TYPE_DOUBLE) {
      parts += length / kPackedBytesPerPart;
    }
    if (!input.Skip(length)) return;
  }
}

absl::Status CheckParts(Rope wire, const Descriptor& type) {
  convert::RopeStream stream(wire);
  CodedInputStream input(&stream);
  uint64_t parts = 0;
  CountParts(input, type, parts);
  if (parts <= kMaxParts) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the message has over ", kMaxParts, " fields, where ", kPackedBytesPerPart,
      " bytes of packed integers count as one; the limit on lookups is ", kMaxLookupsPerRequest));
}

}  // namespace

absl::Status ParseRequest(Rope wire, google::protobuf::Message& request,
                          convert::Payloads* payloads) {
  LUTD_RETURN_IF_ERROR(CheckParts(wire, *request.GetDescriptor()));
  convert::RopeStream stream(wire);
  if (payloads != nullptr ? payloads->Parse(wire, request)
                          : request.ParseFromZeroCopyStream(&stream)) {
    return absl::OkStatus();
  }
  return Invalid("the request does not parse; is a string in it not UTF-8?");
}

}  // namespace lutd::rpc
