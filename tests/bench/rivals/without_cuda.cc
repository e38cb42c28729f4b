// Stands in for launches.cc in a build without CUDA.
#include <stdexcept>

#include "tests/bench/rivals/rivals.h"

namespace lutd::bench {

void ServeLaunches(const Tensor& table, uint32_t lookups, uint32_t threads_per_block) {
  LaunchHere(table, lookups, threads_per_block);
}

std::unique_ptr<load::Requester> LaunchHere(const Tensor& /*table*/, uint32_t /*lookups*/,
                                            uint32_t /*threads_per_block*/) {
  throw std::runtime_error("this build has no CUDA");
}

}  // namespace lutd::bench
