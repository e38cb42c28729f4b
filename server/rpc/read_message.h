// Reading from a call without mistaking a broken message for the end of the stream.
#pragma once

#include <google/protobuf/unknown_field_set.h>

#include "absl/status/statusor.h"
#include "common/checks.h"

namespace lutd {

// Returns whether there was a message, or INVALID_ARGUMENT if one came that does not parse.
//
// gRPC's Read returns false in both cases. But only an attempt to parse clears the message, so a
// mark left in it tells them apart.
template <class Stream, class Message>
absl::StatusOr<bool> ReadMessage(Stream& stream, Message& message) {
  constexpr int kMark = (1 << 29) - 1;  // The last field number.
  message.Clear();
  auto& unknown = *Message::GetReflection()->MutableUnknownFields(&message);
  unknown.AddVarint(kMark, 0);
  if (stream.Read(&message)) return true;
  if (unknown.field_count() == 1 && unknown.field(0).number() == kMark) return false;
  return Invalid("the request does not parse; is a string in it not UTF-8?");
}

}  // namespace lutd
