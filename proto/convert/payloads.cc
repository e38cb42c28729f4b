#include "proto/convert/payloads.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <grpc/slice.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory_resource>
#include <string>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"

namespace lutd::convert {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Pieces = absl::InlinedVector<Bytes, 16>;

// Enough for the largest grid, even if its numbers are not packed. This many take about 20 MiB.
constexpr uint64_t kMaxFields = kMaxGridNumbers + 1024;
// Once parsed, one byte of packed integers may take 8 bytes, and a field about 64.
constexpr int kPackedBytesPerField = 8;
constexpr size_t kMaxVarintBytes = 10;

// The low three bits of a tag. The rest is the field's number.
enum WireType : uint8_t { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

class RopeStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit RopeStream(Rope rope) : rest_(rope) {}

  bool Next(const void** data, int* size) override {
    for (; !rest_.empty() && offset_ == rest_.front().size(); offset_ = 0) rest_ = rest_.subspan(1);
    if (rest_.empty()) return false;
    *data = rest_.front().data() + offset_;
    *size = static_cast<int>(rest_.front().size() - offset_);
    offset_ += *size;
    position_ += *size;
    return true;
  }

  void BackUp(int count) override {
    offset_ -= count;
    position_ -= count;
  }

  bool Skip(int count) override { return Take(count, nullptr); }
  int64_t ByteCount() const override { return position_; }

  // Consumes the next bytes, and appends them to `pieces` unless that is null.
  bool Take(uint64_t size_bytes, Pieces* pieces) {
    const void* data = nullptr;
    for (int size = 0; size_bytes != 0 && Next(&data, &size);) {
      const uint64_t taken = std::min<uint64_t>(size, size_bytes);
      BackUp(static_cast<int>(size - taken));
      if (pieces != nullptr) pieces->emplace_back(static_cast<const std::byte*>(data), taken);
      size_bytes -= taken;
    }
    return size_bytes == 0;
  }

 private:
  Rope rest_;
  uint64_t offset_ = 0;  // In the first piece.
  int64_t position_ = 0;
};

// Walks a serialized message once. It counts the fields, replaces the contents of each `bytes`
// field, and corrects the lengths of the messages around it. The output points into the input.
class Rewriter {
 public:
  // Appends to `output` what takes the place of a field's contents.
  using Replace = absl::FunctionRef<void(Rope contents, Pieces& output)>;

  Rewriter(Rope wire, Replace replace, uint64_t max_fields)
      : ahead_(wire), behind_(wire), replace_(replace), max_fields_(max_fields) {
    std::ignore = input_.PushLimit(static_cast<int>(LengthOf(wire)));
  }

  Rope output() const { return output_; }  // Valid for as long as this object.
  bool has_too_many_fields() const { return fields_ > max_fields_; }

  // Returns false if the input is malformed or has too many fields. It leaves some checks to
  // Protobuf. No message of ours contains itself, so the recursion is bounded.
  bool Rewrite(const Descriptor& type) {
    int group_depth = 0;  // Our messages have no groups, so every field within one is unknown.
    while (input_.BytesUntilLimit() > 0) {
      const uint32_t tag = input_.ReadTag();
      const auto number = static_cast<int>(tag / 8);
      uint64_t ignored = 0;
      bool is_ok = true;
      switch (tag % 8) {
        case kVarint:
          is_ok = input_.ReadVarint64(&ignored);
          break;
        case kFixed64:
          is_ok = input_.Skip(8);
          break;
        case kFixed32:
          is_ok = input_.Skip(4);
          break;
        case kGroupStart:
          ++group_depth;
          break;
        case kGroupEnd:
          is_ok = --group_depth >= 0;
          break;
        case kDelimited:
          is_ok = ReadDelimited(group_depth == 0 ? type.FindFieldByNumber(number) : nullptr);
          break;
        default:
          return false;
      }
      if (!is_ok || number == 0 || ++fields_ > max_fields_) return false;
    }
    return CatchUp(&output_);
  }

 private:
  // `field` is null if the message does not know it.
  bool ReadDelimited(const FieldDescriptor* field) {
    const bool is_rewritten = field != nullptr && (field->type() == FieldDescriptor::TYPE_BYTES ||
                                                   field->message_type() != nullptr);
    if (is_rewritten) CatchUp(&output_);
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > input_.BytesUntilLimit()) return false;
    if (is_rewritten) return RewriteField(*field, length);
    if (field != nullptr && field->is_packable() && field->type() != FieldDescriptor::TYPE_DOUBLE) {
      fields_ += length / kPackedBytesPerField;
    }
    return input_.Skip(length);
  }

  bool RewriteField(const FieldDescriptor& field, int length) {
    CatchUp(nullptr);  // Drops the old length. The new one is known only after the contents.
    const size_t new_length = output_.size();
    output_.emplace_back();

    if (const Descriptor* const type = field.message_type()) {
      const auto outer = input_.PushLimit(length);
      if (!Rewrite(*type)) return false;
      input_.PopLimit(outer);
    } else {
      contents_.clear();
      if (!input_.Skip(length) || !CatchUp(&contents_)) return false;
      replace_(contents_, output_);
    }
    auto* const start = static_cast<uint8_t*>(lengths_.allocate(kMaxVarintBytes, 1));
    uint8_t* const end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(
        LengthOf(output().subspan(new_length)), start);
    output_[new_length] = std::as_bytes(std::span(start, end));
    return true;
  }

  // Appends the input that was read since the last call to `pieces`, unless that is null.
  bool CatchUp(Pieces* pieces) {
    return behind_.Take(input_.CurrentPosition() - behind_.ByteCount(), pieces);
  }

  RopeStream ahead_;   // For decoding.
  RopeStream behind_;  // For cutting the same bytes into pieces.
  google::protobuf::io::CodedInputStream input_{&ahead_};
  const Replace replace_;
  const uint64_t max_fields_;
  uint64_t fields_ = 0;
  Pieces output_;
  Pieces contents_;
  std::array<std::byte, 128> first_lengths_;
  std::pmr::monotonic_buffer_resource lengths_{first_lengths_.data(), first_lengths_.size()};
};

}  // namespace

Bytes Payloads::Add(Rope bytes) {
  payloads_.push_back({static_cast<uint32_t>(payloads_.size()), {bytes.begin(), bytes.end()}});
  return std::as_bytes(std::span(&payloads_.back().handle, 1));
}

Rope Payloads::Of(Bytes handle) const {
  if (handle.empty()) return {};  // The tensor has no `data`.
  uint32_t number = 0;
  LUTD_CHECK(handle.size() == sizeof number);
  std::memcpy(&number, handle.data(), sizeof number);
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

grpc::ByteBuffer Payloads::Serialize(const google::protobuf::Message& message) const {
  const std::string with_handles = message.SerializeAsString();
  const std::array wire = {BytesOf(with_handles)};
  const auto to_payload = [&](Rope handle, Pieces& output) {
    for (const Bytes piece : Of(handle.front())) output.push_back(piece);
  };
  Rewriter rewriter(wire, to_payload, /*max_fields=*/UINT64_MAX);
  LUTD_CHECK(rewriter.Rewrite(*message.GetDescriptor()));

  grpc_slice bytes = grpc_slice_malloc(LengthOf(rewriter.output()));
  Flatten(rewriter.output(), reinterpret_cast<std::byte*>(GRPC_SLICE_START_PTR(bytes)));
  const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
  return {&slice, 1};
}

absl::Status Parse(Rope wire, google::protobuf::Message& message, Payloads* payloads) {
  const auto to_handle = [&](Rope contents, Pieces& output) {
    if (payloads != nullptr) output.push_back(payloads->Add(contents));
  };
  Rewriter rewriter(wire, to_handle, kMaxFields);
  if (rewriter.Rewrite(*message.GetDescriptor())) {
    RopeStream stream(payloads != nullptr ? rewriter.output() : wire);
    if (message.ParseFromZeroCopyStream(&stream)) return absl::OkStatus();
  }
  if (rewriter.has_too_many_fields()) {
    return MakeError(ErrorReason::kLimitExceeded, "the message has over ", kMaxFields,
                     " fields, where ", kPackedBytesPerField,
                     " bytes of packed integers count as one; the limit on lookups is ",
                     kMaxLookupsPerRequest);
  }
  return Invalid("the request does not parse; is a string in it not UTF-8?");
}

}  // namespace lutd::convert
