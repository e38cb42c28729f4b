// A fixture that sends each lookup by gRPC, by a lane, and in device buffers.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tests/gpu/device_test.h"
#include "tests/support/device_buffers.h"
#include "tests/support/reference_math.h"

namespace lutd::test {

class EveryPathTest : public DeviceTest {
 protected:
  using Result = absl::StatusOr<Tensor>;

  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    buffers_ = std::make_unique<DeviceBuffers>(*backend_, 128 * kMiB);
    local_client_ = std::make_unique<Client>(NewLocalClient());
  }

  // Enough for a lookup in device buffers to be streamed, and for a lane to take it in
  // pieces, if each item takes this much of its input or of its result.
  uint64_t Many(uint64_t item_bytes) {
    return (GetParam().is_gpu ? 9000 : 2200) * kKiB / item_bytes + random_.Below(1000);
  }

  // Of a sweep of large batches, the host takes every `nth` case, and a sanitized build only one.
  bool SkipsLargeCase(int nth) {
    const int number = large_cases_++;
    if (GetParam().is_gpu) return false;
    return kIsSanitized ? number != 0 : number % nth != 0;
  }

  void OnEveryPath(const LookupRequest& lookup, uint64_t result_bytes,
                   const std::function<void(const Result&)>& check) {
    for (const Client* const client : {client_.get(), local_client_.get()}) {
      SCOPED_TRACE(client == client_.get() ? "by gRPC" : "by a lane");
      absl::StatusOr<LookupResults> results = client->Lookup({lookup});
      check(results.ok() ? Result(results->tensors[0]) : results.status());
    }
    SCOPED_TRACE("in device buffers");
    absl::StatusOr<InPlaceReply> reply = buffers_->Run(*engine_, lookup, result_bytes);
    check(reply.ok() ? Result(reply->result) : reply.status());
  }

  void ExpectResult(const LookupRequest& lookup, const Tensor& expected) {
    OnEveryPath(lookup, expected.bytes.size(), [&](const Result& result) {
      ASSERT_TRUE(result.ok()) << result.status();
      EXPECT_TRUE(Same(*result, expected));
    });
  }

  // `table` has the pooled values in the result's dtype, and `numbers` says which rows the pool's
  // indices stand for. Negative ones are left out.
  void ExpectPool(const PoolRequest& pool, const Tensor& table, const TensorView& numbers) {
    PoolRequest by_number = pool;
    by_number.indices = numbers;
    const std::vector<Approximate> expected = ReferencePool(table, by_number);
    OnEveryPath(pool, expected.size() * table.spec.element_bytes(), [&](const Result& result) {
      ASSERT_TRUE(result.ok()) << result.status();
      EXPECT_EQ(result->spec.dtype, table.spec.dtype);
      EXPECT_EQ(result->spec.row_bytes(), table.spec.row_bytes());
      EXPECT_TRUE(Close(*result, expected));
    });
  }

  // Bags of every length from 0 to `longest`, in turn.
  static std::vector<uint64_t> RaggedOffsets(uint64_t indices, uint64_t longest) {
    std::vector<uint64_t> offsets;
    for (uint64_t at = 0; at < indices; at += (offsets.size() - 1) % (longest + 1)) {
      offsets.push_back(at);
    }
    return offsets;
  }

 private:
  static constexpr bool kIsSanitized = kSanitizerSlowdown > 1;

  int large_cases_ = 0;
  std::unique_ptr<DeviceBuffers> buffers_;
  std::unique_ptr<Client> local_client_;
};

}  // namespace lutd::test
