#include <algorithm>
#include <array>
#include <memory>

#include "tests/bench/baselines.h"
#include "tests/bench/gpu.h"

namespace lutd::bench {

Baseline Pipelined(const Configuration& kernel, const Problem& on_device) {
  // Enough for one piece to arrive while another runs and a third leaves.
  const auto streams = std::make_shared<std::array<detail::Stream, 4>>();
  for (detail::Stream& stream : *streams) ThrowIfError(detail::CreateStream(stream));

  Baseline baseline{kPipelined};
  for (const uint64_t piece_items : {1 << 18, 1 << 19, 1 << 20, 1 << 21}) {
    const auto launch = [=](const Problem& on_host, cudaStream_t /*stream*/) {
      for (uint64_t first = 0; first < on_host.items; first += piece_items) {
        const uint64_t items = std::min(piece_items, on_host.items - first);
        const Problem host = on_host.Slice(first, items);
        const Problem device = on_device.Slice(first, items);
        cudaStream_t stream = (*streams)[first / piece_items % streams->size()].get();
        ThrowIfError(cudaMemcpyAsync(device.input, host.input, items * host.input_bytes,
                                     cudaMemcpyHostToDevice, stream));
        kernel.launch(device, stream);
        ThrowIfError(cudaMemcpyAsync(host.output, device.output, items * host.output_bytes,
                                     cudaMemcpyDeviceToHost, stream));
      }
    };
    baseline.configurations.push_back({"pieces of " + std::to_string(piece_items), launch});
  }
  return baseline;
}

}  // namespace lutd::bench
