// lutd-faulty: the daemon, with a device that breaks on request.
//
//   SIGUSR1  The GPU's kernel reads out of bounds. The host back end reports that it has died.
//   SIGUSR2  The host back end's kernel hangs.
#include <atomic>
#include <csignal>

#include "server/daemon.h"
#include "tests/support/faulty_backend.h"

namespace lutd::test {
namespace {

std::atomic<int> last_signal = 0;

// No RPC can name an address, so this calls the engine directly.
void GatherOutOfBounds(engine::Engine& engine) {
  auto* const nowhere =
      reinterpret_cast<std::byte*>(uintptr_t{1} << 44);  // NOLINT(performance-no-int-to-ptr)
  const TensorView indices{{DType::kUint32, {4}}, {nowhere, 16}};
  const GatherRequest gather{engine.List().tables.at(0).name, indices, GatherMode::kClip};
  const engine::LookupSpec lookup(gather, engine::Memory::kDevice, {nowhere, 4 * kMaxRowBytes});
  engine.Lookup({&lookup, 1}).IgnoreError();
}

int Run(int argc, char** argv) {
  for (const int signal : {SIGUSR1, SIGUSR2})
    std::signal(signal, [](int which) { last_signal = which; });
  FaultyBackend* device = nullptr;
  const auto wrap = [&](std::unique_ptr<backend::Backend> real) {
    return std::unique_ptr<backend::Backend>(device = new FaultyBackend(std::move(real)));
  };
  const auto inject = [&](engine::Engine& engine) {
    const int signal = last_signal.exchange(0);
    if (signal == SIGUSR2) device->hangs = true;
    if (signal == SIGUSR1 && device->device().backend == "host") device->is_dead = true;
    if (signal == SIGUSR1 && device->device().backend == "cuda") GatherOutOfBounds(engine);
  };
  return server::RunDaemon(argc, argv, {wrap, inject});
}

}  // namespace
}  // namespace lutd::test

int main(int argc, char** argv) { return lutd::test::Run(argc, argv); }
