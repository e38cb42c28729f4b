#include "server/engine/batch.h"

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "kernels/core/macros.h"
#include "kernels/core/sizes.h"
#include "kernels/indices.h"
#include "server/engine/job_plan.h"
#include "server/engine/staging.h"
#include "server/engine/stream_copy.h"

namespace lutd {
namespace {

uint64_t Padded(uint64_t size_bytes) { return RoundUp(size_bytes, Staging::kAlignmentBytes); }

// The indices or the points.
std::span<const std::byte> InputOf(const LookupRequest& lookup) {
  if (const auto* pool = std::get_if<PoolRequest>(&lookup)) return pool->indices.bytes;
  if (const auto* interp = std::get_if<InterpRequest>(&lookup)) return interp->points.bytes;
  return std::get<GatherRequest>(lookup).indices.bytes;
}

uint64_t StartsBytes(const PoolRequest& pool) { return (BagCount(pool) + 1) * sizeof(uint32_t); }

uint64_t StagedInputBytes(const LookupRequest& lookup) {
  uint64_t size_bytes = Padded(InputOf(lookup).size());
  if (const auto* pool = std::get_if<PoolRequest>(&lookup)) {
    if (pool->weights) size_bytes += Padded(pool->weights->bytes.size());
    if (pool->offsets) size_bytes += Padded(StartsBytes(*pool));
  }
  return size_bytes;
}

// Hands out a request's staging memory from front to back.
class Stager {
 public:
  explicit Stager(std::byte* staging) : next_(staging) {}

  std::byte* Take(uint64_t size_bytes) { return std::exchange(next_, next_ + Padded(size_bytes)); }

  const std::byte* Copy(std::span<const std::byte> bytes) {
    std::byte* const copy = Take(bytes.size());
    StreamCopy(bytes, copy);
    return copy;
  }

  const std::byte* CopyStarts(const PoolRequest& pool) {
    std::byte* const starts = Take(StartsBytes(pool));
    for (uint64_t bag = 0; bag <= BagCount(pool); ++bag) {
      StoreAs<uint32_t>(starts + bag * sizeof(uint32_t), BagStart(pool, bag));
    }
    return starts;
  }

 private:
  std::byte* next_;
};

absl::Status BadIndexError(const LookupSpec& lookup, const Task& task) {
  const NumberType type = task.job.input_type;
  uint64_t bits = 0;
  std::memcpy(&bits, &InputOf(lookup.request)[task.first_bad * type.size_bytes], type.size_bytes);
  const IndexValue index(bits, type);
  const bool could_skip = index.negative && task.job.operation == Operation::kPool;
  return absl::OutOfRangeError(absl::StrCat(
      "index ", index.negative ? "-" : "", index.magnitude, " at position ",
      lookup.first_position + task.first_bad, " is out of range for ", task.job.table.rows, " rows",
      could_skip ? "; skip_negative would leave it out" : ""));
}

}  // namespace

absl::StatusOr<Batch> Batch::Check(const Catalog& catalog, std::span<const LookupSpec> lookups) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(lookups.size()));
  Batch batch(lookups);
  for (const LookupSpec& lookup : lookups) {
    const std::string& name = TableOf(lookup.request);
    LUTD_ASSIGN_OR_RETURN(const Table* table, catalog.Find(name));
    LUTD_RETURN_IF_ERROR(AboutTable(name, batch.Add(lookup.request, *table->version)));
  }
  return batch;
}

absl::Status Batch::Add(const LookupRequest& lookup, const Version& version) {
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the size of the input", InputOf(lookup).size(), kMaxMessageBytes));
  LUTD_ASSIGN_OR_RETURN(JobPlan plan, PlanJob(lookup, version));
  const uint64_t size_bytes = plan.result.size_bytes();
  reply_bytes_ = SaturatingAdd(
      reply_bytes_ + kResultOverheadBytes + plan.result.record.description.size(), size_bytes);
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of the reply", reply_bytes_, kMaxMessageBytes));

  if (plan.task.job.tiles != 0) {
    has_task_.set(results_.size());
    tasks_.push_back(plan.task);
    read_bytes_ += plan.read_bytes;
    staging_bytes_ += StagedInputBytes(lookup) + Padded(size_bytes);
  }
  results_.push_back({std::move(plan.result), {}});
  return absl::OkStatus();
}

std::span<Task> Batch::Stage(std::byte* staging) {
  Stager stager(staging);
  auto task = tasks_.begin();
  for (size_t i = 0; i < lookups_.size(); ++i) {
    if (!has_task_[i]) continue;
    Job& job = task++->job;
    job.input = stager.Copy(InputOf(lookups_[i].request));
    if (const auto* pool = std::get_if<PoolRequest>(&lookups_[i].request)) {
      if (pool->weights) job.pool.weights = stager.Copy(pool->weights->bytes);
      if (pool->offsets) job.pool.starts = stager.CopyStarts(*pool);
    }
    const uint64_t size_bytes = results_[i].spec.size_bytes();
    job.output = stager.Take(size_bytes);
    results_[i].bytes = {job.output, size_bytes};
  }
  return tasks_;
}

absl::StatusOr<std::vector<TensorView>> Batch::Finish() && {
  auto task = tasks_.begin();
  for (size_t i = 0; i < lookups_.size(); ++i) {
    if (!has_task_[i]) continue;
    if (task->first_bad != Completion::kNoBadIndex) {
      return AboutTable(TableOf(lookups_[i].request), BadIndexError(lookups_[i], *task));
    }
    ++task;
  }
  return std::move(results_);
}

}  // namespace lutd
