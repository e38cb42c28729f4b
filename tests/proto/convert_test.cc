#include "proto/convert/convert.h"

#include <gtest/gtest.h>

#include "common/checks.h"
#include "common/errors.h"

namespace lutd::convert {
namespace {

TEST(ConvertTest, ASplitTableKeepsBothOfItsRanges) {
  const TableInfo sent{.name = "t",
                       .spec = {DType::kUint8, {1ULL << 40}},
                       .residency = {Placement::kSplit, 8, 2, {1ULL << 33, 1ULL << 34}},
                       .hot = {1ULL << 33, 1ULL << 35}};
  v1::TableInfo message;
  ToProto(sent, message);
  EXPECT_EQ(message.placement(), v1::PLACEMENT_SPLIT);
  EXPECT_EQ(message.hot().end(), sent.hot.end);
  EXPECT_EQ(message.rows_on_chip().end(), sent.residency.rows.end);

  const absl::StatusOr<TableInfo> received = FromProto(message);
  ASSERT_TRUE(received.ok()) << received.status();
  EXPECT_EQ(received->residency, sent.residency);
  EXPECT_EQ(received->hot, sent.hot);
}

TEST(ConvertTest, EmptyRangesAreNotSet) {
  v1::TableInfo message;
  ToProto(TableInfo{.name = "t", .spec = {DType::kUint8, {9}}, .residency = {}, .hot = {5, 5}},
          message);
  EXPECT_FALSE(message.has_hot());
  EXPECT_FALSE(message.has_rows_on_chip());
}

TEST(ConvertTest, ASchemaIsSetOnlyIfItSaysSomething) {
  TableInfo sent{.name = "t", .spec = {DType::kUint8, {9, 9}}, .residency = {}};
  v1::TableInfo message;
  ToProto(sent, message);
  EXPECT_FALSE(message.has_schema());
  sent.schema = {DType::kUint16, true, Quantization::kInt4};
  ToProto(sent, message);
  EXPECT_EQ(message.schema().quantization(), v1::QUANTIZATION_INT4);
  EXPECT_EQ(FromProto(message).value_or(TableInfo{}).schema, sent.schema);
  message.mutable_schema()->set_quantization(static_cast<v1::Quantization>(3));
  EXPECT_EQ(FromProto(message).status(), Invalid("unknown quantization 3"));
}

TEST(ConvertTest, EveryCounterArrives) {
  DaemonStatus status;
  status.counters = {1, 2, 3, 4, 5, 6};
  v1::GetStatusResponse message;
  ToProto(status, message);
  EXPECT_EQ(message.counters().lookups_split(), 6);
  EXPECT_EQ(FromProto(message).counters, status.counters);
}

TEST(ConvertTest, AnErrorKeepsItsDetailsOnAStreamAndInATrailer) {
  const absl::Status sent = AboutTable("t", Behind(7, 5, "a b"));
  EXPECT_EQ(DetailsOf(sent), (ErrorDetails{ErrorReason::kBehind, 7, "a b"}));
  v1::Error message;
  ToProto(sent, message);
  EXPECT_EQ(message.reason(), v1::ERROR_REASON_BEHIND);
  EXPECT_EQ(FromProto(message), sent);

  const absl::Status bare = FromGrpc(ToGrpc(sent));
  EXPECT_EQ(WithErrorTrailer(bare, ErrorTrailerOf(sent).value_or("")), sent);
  EXPECT_EQ(WithErrorTrailer(bare, "\xff"), bare);
  EXPECT_EQ(ErrorTrailerOf(bare), std::nullopt);
}

}  // namespace
}  // namespace lutd::convert
