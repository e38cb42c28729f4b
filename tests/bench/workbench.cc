#include "tests/bench/workbench.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "tests/bench/local_contender.h"
#include "tests/bench/lutd_contender.h"
#include "tests/bench/open_gpu.h"

namespace lutd::bench {
namespace {

// lutd's first calls try each way to run a lookup.
constexpr int kTrials = 10;

double MedianSeconds(uint32_t repeats, const std::function<void()>& run) {
  std::vector<double> seconds(repeats);
  for (double& took : seconds) {
    const auto start = std::chrono::steady_clock::now();
    run();
    took = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[(repeats - 1) / 2];
}

// A slow contender gets a part of the job. The smallest part of a gather is still larger than L2.
Problem Affordable(const Problem& whole, const std::function<void(const Problem&)>& run) {
  constexpr uint32_t kMostParts = 16;
  constexpr double kLongestSeconds = 8e-3;
  const Problem sample = whole.Slice(0, WholeTiles(whole.items / kMostParts));
  const double seconds = kMostParts * MedianSeconds(2, [&] { run(sample); });
  const double parts = std::clamp<double>(std::ceil(seconds / kLongestSeconds), 1, kMostParts);
  return whole.Slice(0, WholeTiles(whole.items / static_cast<uint32_t>(parts)));
}

auto Synchronous(const Configuration& configuration) {
  return [&configuration](const Problem& problem) {
    configuration.launch(problem, nullptr);
    Finish();
  };
}

}  // namespace

Workbench::Workbench(std::span<const Cell> cells, uint32_t repeats)
    : repeats_(repeats), device_(OpenGpu({})->device()) {
  uint64_t table_bytes = 0;
  uint64_t stream_bytes = 0;
  uint64_t host_stream_bytes = 0;
  for (const Cell& cell : cells) {
    const uint64_t longer = cell.items() * std::max(cell.input_bytes(), cell.output_bytes());
    table_bytes = std::max(table_bytes, cell.table.size_bytes());
    stream_bytes = std::max(stream_bytes, longer);
    if (cell.on_host) host_stream_bytes = std::max(host_stream_bytes, longer);
  }
  table_ = detail::AllocateBuffer(engine::PaddedSize(table_bytes));
  input_ = detail::AllocateBuffer(engine::PaddedSize(stream_bytes));
  output_ = detail::AllocateBuffer(engine::PaddedSize(stream_bytes));
  if (host_stream_bytes == 0) return;
  host_input_ = MustPin(engine::PaddedSize(host_stream_bytes));
  host_output_ = MustPin(engine::PaddedSize(host_stream_bytes));
}

void Workbench::Select(const Cell& cell) {
  cell_ = cell;
  problem_ = {.table = table_.get(),
              .input = cell.on_host ? host_input_.get() : input_.get(),
              .output = cell.on_host ? host_output_.get() : output_.get(),
              .table_bytes = static_cast<uint32_t>(cell.table.size_bytes()),
              .extents = {},
              .items = static_cast<uint32_t>(cell.items()),
              .input_bytes = static_cast<uint32_t>(cell.input_bytes()),
              .output_bytes = static_cast<uint32_t>(cell.output_bytes())};
  const uint32_t axes = cell.kind == Kind::kInterp ? cell.numbers_per_item : 1;
  std::copy_n(cell.table.shape.begin(), axes, problem_.extents.begin());
}

void Workbench::Load(const Cell& cell) {
  Select(cell);
  GenerateTable(cell, problem_);
  GenerateInput(cell, problem_);
  host_table_.resize(problem_.table_bytes);
  ThrowIfError(
      cudaMemcpy(host_table_.data(), problem_.table, host_table_.size(), cudaMemcpyDefault));
}

void Workbench::Load(const Cell& cell, std::span<const std::byte> table,
                     std::span<const std::byte> indices) {
  Select(cell);
  host_table_.assign(table.begin(), table.end());
  ThrowIfError(cudaMemcpy(problem_.table, table.data(), table.size(), cudaMemcpyDefault));
  const size_t wanted = size_t{problem_.items} * problem_.input_bytes;
  size_t filled = std::min(indices.size(), wanted);
  ThrowIfError(cudaMemcpy(problem_.input, indices.data(), filled, cudaMemcpyDefault));
  for (; filled < wanted; filled *= 2) {
    ThrowIfError(cudaMemcpy(problem_.input + filled, problem_.input,
                            std::min(filled, wanted - filled), cudaMemcpyDefault));
  }
  Finish();
}

LutdScore Workbench::TimeLutd(const backend::CudaOptions& options, RowRange hot) const {
  Poison();
  LutdScore score;
  Problem problem{};
  {
    LutdContender lutd(options, cell_, host_table_, hot);
    const auto run = [&](const Problem& part) { lutd.Run(part); };
    problem = Affordable(problem_, run);
    for (int i = 0; i < kTrials; ++i) run(problem);
    score = {Rate(problem, run), lutd.residency()};
  }
  Verify(problem, "lutd");
  return score;
}

double Workbench::TimeLocal() const {
  const LocalContender local(cell_, host_table_);
  const auto run = [&](const Problem& part) { local.Run(part); };
  const Problem problem = Affordable(problem_, run);
  for (int i = 0; i < kTrials; ++i) run(problem);
  Poison();
  const double rate = Rate(problem, run);
  Verify(problem, "a local table");
  return rate;
}

std::vector<Baseline> Workbench::MakeBaselines() const {
  if (cell_.kind == Kind::kPool) return PoolBaselines(cell_, problem_);
  if (cell_.kind == Kind::kInterp) return InterpBaselines(cell_, problem_);
  std::vector<Baseline> baselines = GatherBaselines(problem_);
  if (cell_.on_host) {
    Problem on_device = problem_;
    on_device.input = input_.get();
    on_device.output = output_.get();
    baselines.push_back(Pipelined(baselines.front().configurations.front(), on_device));
  }
  return baselines;
}

std::vector<BaselineScore> Workbench::TimeBaselines() const {
  std::vector<BaselineScore> scores;
  for (const Baseline& baseline : MakeBaselines()) {
    if (!baseline.configurations.empty()) scores.push_back(Time(baseline));
  }
  return scores;
}

// The winner is timed afresh, since the least of several noisy times would flatter it.
BaselineScore Workbench::Time(const Baseline& baseline) const {
  const Configuration* best = &baseline.configurations.front();
  const Problem problem = Affordable(problem_, Synchronous(*best));
  double least_seconds = INFINITY;
  for (const Configuration& configuration : baseline.configurations) {
    const double seconds = MedianSeconds(2, [&] { Synchronous(configuration)(problem); });
    if (seconds >= least_seconds) continue;
    least_seconds = seconds;
    best = &configuration;
  }
  Poison();
  const double rate = Rate(problem, Synchronous(*best));
  Verify(problem, absl::StrCat(baseline.name, " (", best->description, ")"));
  return {baseline.name, rate, best->description};
}

double Workbench::CopyLimit() const {
  // Device memory carries both streams, but the bus carries one each way at once.
  const uint64_t size_bytes =
      cell_.on_host ? cell_.items() * std::max(cell_.input_bytes(), cell_.output_bytes())
                    : problem_.traffic_bytes() / 2;
  return Rate(problem_, [&](const Problem& problem) {
    ThrowIfError(cudaMemcpyAsync(output_.get(), problem.input, size_bytes, cudaMemcpyDefault));
    Finish();
  });
}

double Workbench::Rate(const Problem& problem,
                       const std::function<void(const Problem&)>& run) const {
  run(problem);  // Warms up.
  const auto lookups = static_cast<double>(problem.items * cell_.lookups_per_item());
  return lookups / MedianSeconds(repeats_, [&] { run(problem); }) / 1e9;
}

// Fills the output with bytes that make a NaN of every float.
void Workbench::Poison() const {
  const size_t size_bytes = size_t{problem_.items} * problem_.output_bytes;
  ThrowIfError(cudaMemset(problem_.output, 0xff, size_bytes));
  if (cell_.on_host) ThrowIfError(cudaMemset(output_.get(), 0xff, size_bytes));
  Finish();
}

void Workbench::Verify(const Problem& problem, const std::string& contender) const {
  if (const std::optional<uint32_t> item = FirstWrongItem(cell_, problem)) {
    throw std::runtime_error(
        absl::StrCat("the output of ", contender, " is wrong, first in row ", *item));
  }
}

}  // namespace lutd::bench
