// What an expert would write instead of using lutd: a kernel launched for the job, specialised for
// its cell, which checks no index.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/bench/cell.h"
#include "tests/bench/problem.h"

namespace lutd::bench {

inline constexpr const char* kLdg = "ldg";
inline constexpr const char* kTexture = "texture";
inline constexpr const char* kConstant = "constant";
inline constexpr const char* kBlockCopy = "block-copy";
inline constexpr const char* kPipelined = "pipelined";

struct Configuration {
  std::string description;
  std::function<void(const Problem&, cudaStream_t)> launch;  // Takes any slice of the problem.
};

// One place to keep the table. Its fastest configuration counts; it has none if it cannot hold the
// table. No engine may live while a baseline is made, launched or destroyed.
struct Baseline {
  std::string name;
  std::vector<Configuration> configurations = {};
  std::shared_ptr<const void> resource = nullptr;  // What they need beside the problem.
};

// The first of each is `kLdg`. The problem's table must have been filled.
std::vector<Baseline> GatherBaselines(const Problem& problem);
std::vector<Baseline> PoolBaselines(const Cell& cell, const Problem& problem);
std::vector<Baseline> InterpBaselines(const Cell& cell, const Problem& problem);

// For a problem in host memory: cuts it into pieces, and overlaps their copies to and from the
// buffers of `on_device` with runs of `kernel` on those.
Baseline Pipelined(const Configuration& kernel, const Problem& on_device);

}  // namespace lutd::bench
