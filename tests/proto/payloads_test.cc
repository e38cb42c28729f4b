#include "proto/convert/payloads.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "lutd/v1/lookup.pb.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

std::string Flat(Rope rope) {
  std::string text(LengthOf(rope), '\0');
  Flatten(rope, reinterpret_cast<std::byte*>(text.data()));
  return text;
}

// The long payload makes each length around it take more bytes than its ticket does.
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

TEST(Payloads, StayWhereTheyLieHoweverTheWireIsCut) {
  const std::string whole = Example().SerializeAsString();
  const Bytes bytes = convert::BytesOf(whole);
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    const std::vector<Bytes> wire = {bytes.first(cut), {}, bytes.subspan(cut)};
    convert::Payloads payloads;
    v1::LookupRequest request;
    ASSERT_TRUE(payloads.Parse(wire, request));
    const Rope indices =
        payloads.Of(convert::BytesOf(request.lookups(0).gather().indices().data()));
    EXPECT_EQ(Flat(indices), std::string(200, 'i'));
    EXPECT_EQ(indices.front().data(), &bytes[whole.find('i')]);
    EXPECT_TRUE(payloads.Of(convert::BytesOf(request.lookups(1).pool().indices().data())).empty());

    convert::Payloads holder;
    EXPECT_EQ(Flat(*holder.Hold(payloads.Serialize(request))), whole);
  }
}

TEST(Payloads, AcceptOnlyWhatProtobufDoes) {
  const std::string whole = Example().SerializeAsString();
  for (size_t size = 0; size <= whole.size(); ++size) {
    const std::string part = whole.substr(0, size);
    const std::vector<Bytes> wire = {convert::BytesOf(part)};
    v1::LookupRequest request;
    EXPECT_EQ(convert::Payloads().Parse(wire, request), v1::LookupRequest().ParseFromString(part))
        << size;
  }
}

}  // namespace
}  // namespace lutd
