#include "proto/convert/payloads.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "lutd/limits.h"
#include "lutd/v1/lookup.pb.h"
#include "proto/convert/convert.h"

namespace lutd::convert {
namespace {

std::string Flat(Rope rope) {
  std::string text(LengthOf(rope), '\0');
  Flatten(rope, reinterpret_cast<std::byte*>(text.data()));
  return text;
}

// The long payload makes each length around it take more bytes than its handle does.
v1::LookupRequest Example() {
  v1::LookupRequest request;
  request.set_min_generation(300);
  request.add_lookups()->mutable_gather()->mutable_indices()->set_data(std::string(200, 'i'));
  v1::Lookup& lookup = *request.add_lookups();
  lookup.set_table("t");
  lookup.mutable_pool()->mutable_indices()->add_shape(0);
  lookup.mutable_pool()->mutable_weights()->set_data("weights");
  return request;
}

// Parses with payloads and without, and checks that both give the same status.
absl::Status ParseBothWays(const std::string& text) {
  const std::vector<Bytes> wire = {BytesOf(text)};
  Payloads payloads;
  v1::LookupRequest request;
  absl::Status status = Parse(wire, request, &payloads);
  EXPECT_EQ(Parse(wire, request, nullptr), status);
  return status;
}

TEST(Payloads, StayWhereTheyLieHoweverTheWireIsCut) {
  const std::string whole = Example().SerializeAsString();
  const Bytes bytes = BytesOf(whole);
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    const std::vector<Bytes> wire = {bytes.first(cut), {}, bytes.subspan(cut)};
    Payloads payloads;
    v1::LookupRequest request;
    ASSERT_TRUE(Parse(wire, request, &payloads).ok());
    const Rope indices = payloads.Of(BytesOf(request.lookups(0).gather().indices().data()));
    EXPECT_EQ(Flat(indices), std::string(200, 'i'));
    EXPECT_EQ(indices.front().data(), &bytes[whole.find('i')]);
    EXPECT_TRUE(payloads.Of(BytesOf(request.lookups(1).pool().indices().data())).empty());

    Payloads holder;
    EXPECT_EQ(Flat(*holder.Hold(payloads.Serialize(request))), whole);
  }
}

TEST(Payloads, AcceptOnlyWhatProtobufDoes) {
  // An unknown field of each wire type follows. The group holds a field with the number of
  // `lookups`, which is no valid lookup.
  const std::string whole = Example().SerializeAsString() +
                            "\x78\x81\x01\x79________\x7a\x02__\x7b\x0a\x01\xff\x7c\x7d____";
  EXPECT_TRUE(ParseBothWays(whole).ok());
  for (size_t size = 0; size <= whole.size(); ++size) {
    // As tags, '|' is a stray end of a group, and '~' has no wire type.
    for (const char* const tail : {"", "|", "~"}) {
      const std::string text = whole.substr(0, size) + tail;
      EXPECT_EQ(ParseBothWays(text).ok(), v1::LookupRequest().ParseFromString(text)) << size;
    }
  }
}

TEST(Payloads, RefuseTooManyFields) {
  constexpr int kLimit = kMaxGridNumbers + 1024;
  std::string empty_lookups;
  for (int i = 0; i < kLimit; ++i) empty_lookups += {'\x0a', '\0'};
  EXPECT_TRUE(ParseBothWays(empty_lookups).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(ParseBothWays(empty_lookups + "\x10\x01")));
  EXPECT_TRUE(absl::IsResourceExhausted(ParseBothWays("\x7b" + empty_lookups + "\x7c")));

  v1::LookupRequest packed;
  v1::Tensor& indices = *packed.add_lookups()->mutable_gather()->mutable_indices();
  for (int i = 0; i < 8 * kLimit; ++i) indices.add_shape(1);
  EXPECT_TRUE(absl::IsResourceExhausted(ParseBothWays(packed.SerializeAsString())));
}

}  // namespace
}  // namespace lutd::convert
