// Keeps the data of a message's tensors beside it, where Protobuf does not copy them.
#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "common/rope.h"

namespace lutd::convert {

class RopeStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  using Pieces = absl::InlinedVector<Bytes, 16>;

  explicit RopeStream(Rope rope) : rest_(rope) {}

  bool Next(const void** data, int* size) override;
  void BackUp(int count) override;
  bool Skip(int count) override { return Take(count, nullptr); }
  int64_t ByteCount() const override { return position_; }

  // Appends the next bytes to `pieces`, if that is not null.
  bool Take(uint64_t size_bytes, Pieces* pieces);

 private:
  Rope rest_;
  uint64_t offset_ = 0;  // In the first piece.
  int64_t position_ = 0;
};

// In the message, each field of type `bytes` holds a ticket for the real ones.
class Payloads {
 public:
  using Message = google::protobuf::Message;

  // Returns the ticket. The bytes are not copied.
  Bytes Add(Rope bytes);
  Rope Of(Bytes ticket) const;

  // Keeps what the bytes lie in, for as long as this lasts.
  void Hold(std::shared_ptr<const void> owner) { owner_ = std::move(owner); }
  // Holds the buffer's bytes, and returns them.
  absl::StatusOr<std::vector<Bytes>> Hold(const grpc::ByteBuffer& buffer);

  // Adds the payloads as they lie in `wire`. Returns false if that does not parse.
  bool Parse(Rope wire, Message& message);
  // Makes the one copy of each payload.
  grpc::ByteBuffer Serialize(const Message& message) const;

 private:
  struct Payload {
    uint32_t ticket;
    absl::InlinedVector<Bytes, 2> pieces;
  };

  std::deque<Payload> payloads_;
  std::shared_ptr<const void> owner_;
};

}  // namespace lutd::convert
