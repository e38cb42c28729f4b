// Parses and serializes messages without Protobuf copying the data of their tensors.
#pragma once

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

// The contents of a message's `bytes` fields, kept outside the message. Each of those fields holds
// a short handle instead.
class Payloads {
 public:
  // Returns the handle. The bytes are not copied.
  Bytes Add(Rope bytes);
  Rope Of(Bytes handle) const;

  // Keeps the owner of the payloads' memory alive for as long as this object.
  void Hold(std::shared_ptr<const void> owner) { owner_ = std::move(owner); }
  // Keeps the buffer's slices alive likewise, and returns their bytes.
  absl::StatusOr<std::vector<Bytes>> Hold(const grpc::ByteBuffer& buffer);

  // Serializes the message with each handle replaced by its payload, which is copied once.
  grpc::ByteBuffer Serialize(const google::protobuf::Message& message) const;

 private:
  struct Payload {
    uint32_t handle;
    absl::InlinedVector<Bytes, 2> pieces;
  };

  std::deque<Payload> payloads_;
  std::shared_ptr<const void> owner_;
};

// Unless `payloads` is null, the `bytes` fields get handles to payloads that point into `wire`.
// A message with far more fields than any valid one is RESOURCE_EXHAUSTED, and is not parsed,
// because a field of two bytes can take fifty in memory. A malformed one is INVALID_ARGUMENT.
absl::Status Parse(Rope wire, google::protobuf::Message& message, Payloads* payloads);

}  // namespace lutd::convert
