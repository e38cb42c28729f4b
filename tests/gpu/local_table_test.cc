// C++'s local tables and followers on a GPU. Python's tests cover the operations' options.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <future>
#include <vector>

#include "common/lookup_checks.h"
#include "lutd/detail/arch/runtime.h"
#include "lutd/gpu.h"
#include "lutd/pinned_tables.h"
#include "tests/client/local_daemon.h"
#include "tests/support/reference_math.h"
#include "tests/support/reference_tables.h"

namespace lutd::test {
namespace {

using detail::ThrowIfError;

class LocalGpuTest : public ClientTest {
 protected:
  void SetUp() override {
    const absl::StatusOr<Gpu*> gpu = OpenGpu();
    if (!gpu.ok()) GTEST_SKIP() << gpu.status();
    gpu_ = *gpu;
    ClientTest::SetUp();
    ThrowIfError(detail::CreateStream(stream_));
    indices_ = OnGpu(ViewOf(std::array{1, 0}));
    out_ = OnGpu(ViewOf(std::array{0, 0}));
  }

  TensorSpan OnGpu(const TensorView& tensor) {
    std::byte* const data =
        buffers_.emplace_back(detail::AllocateBuffer(tensor.bytes.size())).get();
    ThrowIfError(cudaMemcpy(data, tensor.bytes.data(), tensor.bytes.size(), cudaMemcpyDefault));
    ThrowIfError(cudaStreamSynchronize(nullptr));
    return {tensor.spec, {data, tensor.bytes.size()}};
  }

  template <class T = int>
  std::vector<T> ToHost(const TensorSpan& tensor) const {
    std::vector<T> values(tensor.spec.elements());
    ThrowIfError(cudaStreamSynchronize(stream_.get()));
    ThrowIfError(
        cudaMemcpy(values.data(), tensor.bytes.data(), tensor.bytes.size(), cudaMemcpyDefault));
    return values;
  }

  static TensorView View(const TensorSpan& tensor) { return {tensor.spec, tensor.bytes}; }

  void StartGather(const LocalTable& table) const {
    Must(table.LookupInto(GatherRequest{"", View(indices_)}, out_,
                          {stream_.get(), OnError::kAssert}));
  }

  void Swap(const Follower& follower, const std::vector<int>& rows) const {
    Must(follower.Wait(Must(client_.Put("t", ViewOf(rows))), std::chrono::seconds(30)));
  }

  // Compares the result or the error with the CPU's. It repeats the lookup, so that a large one
  // goes each way that the tuner tries. Sums are exact only if `tolerance` is 0.
  void ExpectAsOnCpu(const LocalTable& on_cpu, const LocalTable& on_gpu, LookupRequest lookup,
                     float tolerance = 0) {
    SCOPED_TRACE(testing::Message()
                 << "operation " << lookup.index() << " on " << ToString(InputOf(lookup).spec)
                 << " in " << ToString(on_cpu.spec()));
    const absl::StatusOr<Tensor> expected = on_cpu.Lookup(lookup);
    Tensor actual{Must(on_cpu.ResultOf(lookup)), {}};
    actual.bytes.resize(actual.spec.size_bytes());
    const size_t kept_buffers = buffers_.size();
    const TensorSpan out = OnGpu(actual.view());
    Must(ForEachTensor(lookup, [&](TensorView& input) {
      input = View(OnGpu(input));
      return absl::OkStatus();
    }));
    for (int repeat = 0; repeat < 6; ++repeat) {
      ThrowIfError(cudaMemsetAsync(out.bytes.data(), 0xa5, out.bytes.size(), stream_.get()));
      ASSERT_EQ(on_gpu.LookupInto(lookup, out, {stream_.get()}), expected.status());
      if (!expected.ok()) continue;
      ThrowIfError(cudaStreamSynchronize(stream_.get()));
      ThrowIfError(
          cudaMemcpy(actual.bytes.data(), out.bytes.data(), out.bytes.size(), cudaMemcpyDefault));
      const auto is_near = [&](float a, float b) { return std::fabs(a - b) <= tolerance; };
      ASSERT_TRUE(Same(actual, *expected) ||
                  (tolerance > 0 &&
                   std::ranges::equal(actual.values<float>(), expected->values<float>(), is_near)))
          << "call " << repeat << ": " << Same(actual, *expected).message();
    }
    buffers_.resize(kept_buffers);
  }

  // Pools ragged bags, and bags of one length.
  void ExpectPoolsAsOnCpu(const LocalTable& on_cpu, const LocalTable& on_gpu, PoolRequest pool,
                          float tolerance) {
    const uint64_t count = pool.indices.spec.elements();
    std::vector<uint64_t> offsets;
    for (uint64_t at = 0; at < count; at += random_.Below(40)) offsets.push_back(at);
    pool.offsets = ViewOf(offsets);
    ExpectAsOnCpu(on_cpu, on_gpu, pool, tolerance);
    pool.offsets.reset();
    pool.indices.spec.shape = {count / 16, 16};
    ExpectAsOnCpu(on_cpu, on_gpu, pool, tolerance);
  }

  Random random_{1};
  Gpu* gpu_ = nullptr;
  detail::Stream stream_;
  std::vector<detail::DeviceBuffer> buffers_;
  TensorSpan indices_;
  TensorSpan out_;
};

TEST(OpenGpu, NamesAGpuThatIsNotThere) {
  EXPECT_TRUE(Fails(OpenGpu(1000), kFailedPrecondition, "cannot use GPU 1000: "));
}

TEST_F(LocalGpuTest, RunsSeveralLookupsAndNamesTheFirstBadIndex) {
  const LocalTable table = Must(LocalTable::Create(ViewOf(std::array{1.0F, 10.0F}), {}, gpu_));
  const auto pool = [&](const char* name, const std::array<int, 3>& bag) {
    return LocalTable::Call{table, PoolRequest{name, View(OnGpu(ViewOf(bag, {1, 3})))},
                            OnGpu(ViewOf(std::array{0.0F}))};
  };
  const std::array calls = {pool("a", {0, 0, 1}), pool("b", {1, 1, 0}), pool("c", {1, 2, 3})};
  Must(LocalTable::LookupAll(std::span(calls).first(2), {stream_.get()}));
  EXPECT_EQ(ToHost<float>(calls[0].out), std::vector{12.0F});
  EXPECT_EQ(ToHost<float>(calls[1].out), std::vector{21.0F});
  EXPECT_TRUE(Fails(LocalTable::LookupAll(calls, {stream_.get()}), kOutOfRange,
                    "table 'c': index 2 at position 1"));
  EXPECT_TRUE(Fails(table.Gather(ViewOf(std::array{0})), kInvalidArgument, "use LookupInto"));
  EXPECT_TRUE(Fails(LocalTable::Builder::Create({DType::kUint8, {uint64_t{1} << 40, 4}}, {}, gpu_),
                    kResourceExhausted, "the GPU has no memory"));
}

TEST_F(LocalGpuTest, LooksUpByKeyAsTheCpuDoes) {
  for (const uint64_t rows : {1000, 16'000, 100'000, 1'000'000}) {
    const DType type = rows == 1000 ? DType::kInt32 : DType::kInt64;
    const Tensor keys = RandomKeys(random_, type, rows);
    const Tensor table =
        RandomNumbers(random_, {DType::kFloat32, {rows, rows == 100'000 ? 3UL : 1}}, -1, 1);
    const Tensor default_row =
        RandomNumbers(random_, {DType::kFloat32, {table.spec.shape[1]}}, 2, 3);
    PutOptions options{.keys = keys.view()};
    if (rows != 1000) options.default_row = default_row.view();
    const LocalTable on_cpu = Must(LocalTable::Create(table.view(), {}, nullptr, options));
    options.keys = View(OnGpu(keys.view()));
    const LocalTable on_gpu = Must(LocalTable::Create(table.view(), {}, gpu_, options));
    for (const uint64_t count : {48, 1 << 21}) {
      const Tensor wanted = DrawKeys(random_, keys, count == 48 ? DType::kUint64 : type, count, 10);
      for (const bool flag : {false, true}) {
        ExpectAsOnCpu(on_cpu, on_gpu, FindRequest{"t", wanted.view(), flag});
        ExpectAsOnCpu(
            on_cpu, on_gpu,
            GatherRequest{"t", wanted.view(), flag ? GatherMode::kFill : GatherMode::kRaise});
        ExpectPoolsAsOnCpu(on_cpu, on_gpu,
                           {.table = "t", .indices = wanted.view(), .skip_absent = flag}, 1e-4F);
      }
    }
  }
}

TEST_F(LocalGpuTest, LooksUpQuantizedRowsAsTheCpuDoes) {
  for (const Quantization quantization : {Quantization::kInt8, Quantization::kInt4}) {
    for (const Shape& shape : {Shape{3072, 64}, Shape{100, 6}, Shape{200'000, 16}}) {
      const Tensor floats = RandomNumbers(random_, {DType::kFloat32, shape}, -1, 1);
      const PutOptions options{.quantize = quantization};
      const LocalTable on_cpu = Must(LocalTable::Create(floats.view(), {}, nullptr, options));
      const LocalTable on_gpu =
          Must(LocalTable::Create(View(OnGpu(floats.view())), {}, gpu_, options));
      for (const uint64_t count : {48, 1 << 21}) {
        const Tensor indices = random_.Indices(DType::kInt32, count, shape[0]);
        if (count * shape[1] <= 1 << 25)
          ExpectAsOnCpu(on_cpu, on_gpu, GatherRequest{"t", indices.view()});
        ExpectPoolsAsOnCpu(on_cpu, on_gpu, {"t", indices.view()}, 1e-4F);
      }
    }
  }
}

// The second set of keys is dense, and so has another kind of index.
TEST_F(LocalGpuTest, RefreshesAGraphWithOtherKeys) {
  const std::array rows = {10, 20, 30};
  const auto put = [&](const std::array<int, 3>& keys) {
    return Must(client_.Put("t", ViewOf(rows), {}, {.keys = ViewOf(keys)}));
  };
  put({0, 77'777, 1});
  const Follower follower = Must(client_.Follow({"t"}, gpu_));
  PinnedTables pinned = Must(PinnedTables::Create(follower));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ThrowIfError(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
  StartGather(Must(pinned.Find("t")));
  ThrowIfError(cudaStreamEndCapture(stream_.get(), &graph));
  ThrowIfError(cudaGraphInstantiate(&runnable, graph));
  ThrowIfError(cudaGraphDestroy(graph));
  const auto replay_after = [&](const Committed& change) {
    Must(follower.Wait(change, std::chrono::seconds(30)));
    Must(pinned.Refresh(stream_.get()));
    ThrowIfError(cudaGraphLaunch(runnable, stream_.get()));
    return ToHost(out_);
  };
  EXPECT_EQ(replay_after(put({1, 0, -5'000'000})), (std::vector{10, 20}));
  EXPECT_EQ(replay_after(put({-1, 0, 1})), (std::vector{30, 20}));
  const auto patch = client_.Patch("t", ViewOf(std::array{1}), ViewOf(std::array{7}));
  EXPECT_EQ(replay_after(Must(patch)), (std::vector{7, 20}));
  ThrowIfError(cudaGraphExecDestroy(runnable));
}

TEST_F(LocalGpuTest, KeepsAVersionUntilItsStreamIsDone) {
  daemon_.Put("t", {1, 2});
  const Follower follower = Must(client_.Follow({"t"}, gpu_));
  std::promise<void> release;
  std::future<void> released = release.get_future();
  const auto wait = [](void* future) {
    static_cast<std::future<void>*>(future)->wait_for(std::chrono::seconds(10));
  };
  ThrowIfError(cudaLaunchHostFunc(stream_.get(), wait, &released));
  StartGather(Must(follower.snapshot()->Find("t")));
  for (int i = 0; i < 5; ++i) Swap(follower, {-i, -i});
  EXPECT_EQ(cudaStreamQuery(stream_.get()), cudaErrorNotReady);
  release.set_value();
  EXPECT_EQ(ToHost(out_), (std::vector{2, 1}));
}

TEST_F(LocalGpuTest, RefreshesAGraphUntilAShapeChanges) {
  daemon_.Put("t", {1, 2});
  const Follower follower = Must(client_.Follow({"t"}, gpu_));
  std::optional pinned = Must(PinnedTables::Create(follower));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ThrowIfError(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
  StartGather(Must(pinned->Find("t")));
  Swap(follower, {3, 4});
  ThrowIfError(cudaStreamEndCapture(stream_.get(), &graph));
  ThrowIfError(cudaGraphInstantiate(&runnable, graph));
  ThrowIfError(cudaGraphDestroy(graph));
  const auto replay = [&] {
    ThrowIfError(cudaGraphLaunch(runnable, stream_.get()));
    return ToHost(out_);
  };
  EXPECT_EQ(replay(), (std::vector{2, 1}));
  Must(pinned->Refresh(stream_.get()));
  EXPECT_EQ(replay(), (std::vector{4, 3}));

  Swap(follower, {5, 6, 7});
  EXPECT_TRUE(Fails(pinned->Refresh(stream_.get()), kFailedPrecondition, "capture again"));
  pinned.reset();
  for (int i = 0; i < 5; ++i) Swap(follower, {-i, -i});
  EXPECT_EQ(replay(), (std::vector{4, 3}));
  ThrowIfError(cudaGraphExecDestroy(runnable));
}

}  // namespace
}  // namespace lutd::test
