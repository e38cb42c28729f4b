#include <algorithm>
#include <vector>

#include "kernels/local/cuda/kernels.h"
#include "lutd/detail/launch/checked.cuh"
#include "lutd/detail/launch/find_launch.cuh"
#include "lutd/detail/launch/gather_launch.cuh"
#include "lutd/detail/launch/interp_launch.cuh"
#include "lutd/detail/launch/pool_launch.cuh"

namespace lutd::local::cuda {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

void StartGather(const LocalWork& work, cudaStream_t stream) {
  if (work.table.is_encoded()) {
    StartDecodingGather(work, stream);
    return;
  }
  if (!CanRoute(work.table.row_bytes)) {
    StartAnyGather(work, stream);
    return;
  }
  WithWordOnHost(work.table.row_bytes, [&]<class Row>(Row /*type*/) {
    WithWordOnHost(work.lookup.input_type.size_bytes, [&]<class Index>(Index /*type*/) {
      if constexpr (std::is_integral_v<Index>) StartNarrowGather<Row, Index>(work, stream);
    });
  });
}

// Null unless the work is a pool.
auto PoolStarterFor(const LocalWork& work) -> decltype(&StartEncodedPools<>) {
  if (work.lookup.operation != Operation::kPool) return nullptr;
  if (work.table.is_encoded()) return &StartEncodedPools<>;
  const DType dtype = work.table.element.dtype;
  if (dtype == DType::kFloat16) return &StartPools<DType::kFloat16>;
  if (dtype == DType::kBfloat16) return &StartPools<DType::kBfloat16>;
  return dtype == DType::kFloat32 ? &StartPools<DType::kFloat32> : &StartPools<DType::kFloat64>;
}

// Starts the first, and with a pool those after it that can go along. Returns how many.
size_t StartSome(std::span<const LocalWork> works, cudaStream_t stream) {
  const LocalWork& first = works.front();
  if (const auto start = PoolStarterFor(first)) {
    const auto end = std::ranges::find_if(
        works, [&](const LocalWork& work) { return PoolStarterFor(work) != start; });
    start({works.begin(), end}, stream);
    return end - works.begin();
  }
  if (first.lookup.operation == Operation::kGather) StartGather(first, stream);
  if (first.lookup.operation == Operation::kInterp) StartInterp(first, stream);
  if (first.lookup.operation == Operation::kFind) StartFind({first}, stream);
  return 1;
}

}  // namespace

void LoadKernels() {
  const auto call = [](const char* name, auto... arguments) {
    ThrowIfError(
        static_cast<cudaError_t>(DriverFunction<decltype(arguments)...>(name)(arguments...)));
  };
  cudaFunction_t any = nullptr;
  ThrowIfError(cudaGetFuncBySymbol(&any, reinterpret_cast<const void*>(CheckIndicesKernel<>)));
  void* module = nullptr;
  uint32_t count = 0;
  call("cuFuncGetModule", &module, any);
  call("cuModuleGetFunctionCount", &count, module);
  std::vector<cudaFunction_t> kernels(count);
  call("cuModuleEnumerateFunctions", kernels.data(), count, module);
  for (cudaFunction_t kernel : kernels) call("cuFuncLoad", kernel);
  PerContext<SpareWords>::With([](SpareWords& all) { all.Give(all.Take()); });
}

uint64_t RunKernels(std::span<KeyedWork> works, const StreamOptions& options) {
  const bool may_fail = std::ranges::any_of(works, &LocalWork::may_fail, &KeyedWork::work);
  return RunChecked(may_fail, options, [&](WordOrAssertion first_bad) {
    std::vector<Scratch> scratch;
    std::vector<LocalWork> rest;
    for (auto& [work, keys] : works) {
      work.first_bad = first_bad;
      const auto left = keys ? StartKeyStep(work, *keys, scratch, options.stream) : work;
      if (left) rest.push_back(*left);
    }
    for (std::span next(rest); !next.empty();) next = next.subspan(StartSome(next, options.stream));
  });
}

}  // namespace lutd::local::cuda
