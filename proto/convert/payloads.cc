#include "proto/convert/payloads.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpc/slice.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory_resource>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd::convert {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using Pieces = RopeStream::Pieces;

constexpr size_t kMaxVarintBytes = 10;
// Bounds the memory that any bytes can take. A message within the limit on fields has fewer.
constexpr size_t kMaxParts = 1 << 20;

// Cuts a message's wire form into parts, with other bytes for each tensor's data, and the lengths
// of the messages around them mended. No message of ours contains itself, so the depth is bounded.
class Rewriter {
 public:
  // Appends to the parts what takes the place of the data.
  using Swap = absl::FunctionRef<void(Rope data, Pieces& parts)>;

  Rewriter(Rope wire, Swap swap) : ahead_(wire), behind_(wire), swap_(swap) {
    input_.PushLimit(static_cast<int>(LengthOf(wire)));
  }

  // The parts last as long as this does.
  Rope parts() const { return parts_; }

  bool Rewrite(const Descriptor& type) {
    while (input_.BytesUntilLimit() > 0) {
      const uint32_t tag = input_.ReadTag();
      const FieldDescriptor* const field =
          WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED
              ? type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag))
              : nullptr;
      const bool is_changed = field != nullptr && (field->type() == FieldDescriptor::TYPE_BYTES ||
                                                   field->message_type() != nullptr);
      if (!(is_changed ? RewriteField(*field) : WireFormatLite::SkipField(&input_, tag))) {
        return false;
      }
    }
    return CatchUp(&parts_);
  }

 private:
  bool RewriteField(const FieldDescriptor& field) {
    if (parts_.size() > kMaxParts) return false;
    CatchUp(&parts_);
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > input_.BytesUntilLimit()) return false;
    CatchUp(nullptr);
    const size_t header = parts_.size();
    parts_.emplace_back();

    if (const Descriptor* const type = field.message_type()) {
      const auto outer = input_.PushLimit(length);
      if (!Rewrite(*type)) return false;
      input_.PopLimit(outer);
    } else {
      data_.clear();
      if (!input_.Skip(length) || !CatchUp(&data_)) return false;
      swap_(data_, parts_);
    }
    auto* const start = static_cast<uint8_t*>(lengths_.allocate(kMaxVarintBytes, 1));
    uint8_t* const end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(
        LengthOf(parts().subspan(header)), start);
    parts_[header] = std::as_bytes(std::span(start, end));
    return true;
  }

  // Deals with what has been read since the last time.
  bool CatchUp(Pieces* pieces) {
    return behind_.Take(input_.CurrentPosition() - behind_.ByteCount(), pieces);
  }

  RopeStream ahead_;
  RopeStream behind_;
  google::protobuf::io::CodedInputStream input_{&ahead_};
  const Swap swap_;
  Pieces parts_;
  Pieces data_;
  std::array<std::byte, 128> first_lengths_;
  std::pmr::monotonic_buffer_resource lengths_{first_lengths_.data(), first_lengths_.size()};
};

}  // namespace

bool RopeStream::Next(const void** data, int* size) {
  for (; !rest_.empty() && offset_ == rest_.front().size(); offset_ = 0) rest_ = rest_.subspan(1);
  if (rest_.empty()) return false;
  *data = rest_.front().data() + offset_;
  *size = static_cast<int>(rest_.front().size() - offset_);
  offset_ += *size;
  position_ += *size;
  return true;
}

void RopeStream::BackUp(int count) {
  offset_ -= count;
  position_ -= count;
}

bool RopeStream::Take(uint64_t size_bytes, Pieces* pieces) {
  const void* data = nullptr;
  for (int size = 0; size_bytes != 0 && Next(&data, &size);) {
    const uint64_t taken = std::min<uint64_t>(size, size_bytes);
    BackUp(static_cast<int>(size - taken));
    if (pieces != nullptr) pieces->emplace_back(static_cast<const std::byte*>(data), taken);
    size_bytes -= taken;
  }
  return size_bytes == 0;
}

Bytes Payloads::Add(Rope bytes) {
  payloads_.push_back({static_cast<uint32_t>(payloads_.size()), {bytes.begin(), bytes.end()}});
  return std::as_bytes(std::span(&payloads_.back().ticket, 1));
}

Rope Payloads::Of(Bytes ticket) const {
  if (ticket.empty()) return {};  // The tensor has no `data`.
  uint32_t number = 0;
  LUTD_CHECK(ticket.size() == sizeof number);
  std::memcpy(&number, ticket.data(), sizeof number);
  return payloads_.at(number).pieces;
}

absl::StatusOr<std::vector<Bytes>> Payloads::Hold(const grpc::ByteBuffer& buffer) {
  const auto slices = std::make_shared<std::vector<grpc::Slice>>();
  LUTD_RETURN_IF_ERROR(FromGrpc(buffer.Dump(slices.get())));
  Hold(slices);
  std::vector<Bytes> wire;
  wire.reserve(slices->size());
  for (const grpc::Slice& slice : *slices) {
    wire.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
  return wire;
}

bool Payloads::Parse(Rope wire, Message& message) {
  const auto to_ticket = [&](Rope data, Pieces& parts) { parts.push_back(Add(data)); };
  Rewriter rewriter(wire, to_ticket);
  if (!rewriter.Rewrite(*message.GetDescriptor())) return false;
  RopeStream stream(rewriter.parts());
  return message.ParseFromZeroCopyStream(&stream);
}

grpc::ByteBuffer Payloads::Serialize(const Message& message) const {
  const std::string tickets = message.SerializeAsString();
  const std::array wire = {BytesOf(tickets)};
  const auto to_data = [&](Rope ticket, Pieces& parts) {
    for (const Bytes piece : Of(ticket.front())) parts.push_back(piece);
  };
  Rewriter rewriter(wire, to_data);
  LUTD_CHECK(rewriter.Rewrite(*message.GetDescriptor()));

  grpc_slice bytes = grpc_slice_malloc(LengthOf(rewriter.parts()));
  Flatten(rewriter.parts(), reinterpret_cast<std::byte*>(GRPC_SLICE_START_PTR(bytes)));
  const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
  return {&slice, 1};
}

}  // namespace lutd::convert
