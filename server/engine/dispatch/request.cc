#include "server/engine/dispatch/request.h"

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/sizes.h"
#include "server/engine/memory/pinned_arena.h"
#include "server/engine/memory/stream_copy.h"

namespace lutd::engine {
namespace {

uint64_t Padded(uint64_t size_bytes) { return RoundUp(size_bytes, PinnedArena::kAlignmentBytes); }

uint64_t StartsBytes(const PoolRequest& pool) { return (BagCount(pool) + 1) * sizeof(uint32_t); }

uint64_t StagingBytes(const LookupSpec& lookup, uint64_t result_bytes) {
  const auto* pool = std::get_if<PoolRequest>(&lookup.request);
  const uint64_t starts = pool != nullptr && pool->offsets ? Padded(StartsBytes(*pool)) : 0;
  if (lookup.memory != Memory::kPageable) return starts;
  const TensorView* const weights = WeightsOf(lookup.request);
  return starts + Padded(InputOf(lookup.request).spec.size_bytes()) +
         Padded(weights == nullptr ? 0 : weights->spec.size_bytes()) + Padded(result_bytes);
}

absl::Status CheckAligned(const std::byte* buffer) {
  if (reinterpret_cast<uintptr_t>(buffer) % detail::kVectorBytes == 0) return absl::OkStatus();
  return Invalid("a buffer does not start on a multiple of ", detail::kVectorBytes, " bytes");
}

// Hands out a request's staging memory from front to back.
class Stager {
 public:
  explicit Stager(std::byte* staging) : next_(staging) {}

  std::byte* Take(uint64_t size_bytes) { return std::exchange(next_, next_ + Padded(size_bytes)); }

  const std::byte* Copy(Rope bytes) {
    std::byte* const copy = Take(LengthOf(bytes));
    StreamCopy(bytes, copy);
    return copy;
  }

  const std::byte* CopyStarts(const PoolRequest& pool) {
    std::byte* const starts = Take(StartsBytes(pool));
    for (uint64_t bag = 0; bag <= BagCount(pool); ++bag) {
      detail::StoreAs<uint32_t>(starts + bag * sizeof(uint32_t), BagStart(pool, bag));
    }
    return starts;
  }

 private:
  std::byte* next_;
};

absl::Status BadIndexError(const LookupSpec& lookup, const Task& task, backend::Backend& backend) {
  const NumberType type = task.job.input_type;
  uint64_t bits = 0;
  const std::byte* const stored = task.job.input + task.first_bad * type.size_bytes;
  if (lookup.memory != Memory::kPageable) {
    LUTD_RETURN_IF_ERROR(DeviceStatus(
        backend.Download({reinterpret_cast<std::byte*>(&bits), type.size_bytes}, stored)));
  } else {
    std::memcpy(&bits, stored, type.size_bytes);
  }
  const IndexValue index(bits, type);
  const bool could_skip = index.negative && task.job.operation == detail::Operation::kPool;
  return NoSuchRow(index, lookup.first_position + task.first_bad, task.job.table.rows,
                   could_skip ? "; skip_negative would leave it out" : "");
}

}  // namespace

absl::StatusOr<Request> Request::Check(const Catalog& catalog, std::span<const LookupSpec> lookups,
                                       const backend::Device& device) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(lookups.size()));
  Request request(lookups);
  for (const LookupSpec& lookup : lookups) {
    const std::string& name = TableOf(lookup.request);
    LUTD_ASSIGN_OR_RETURN(const Table* table, catalog.Find(name));
    LUTD_RETURN_IF_ERROR(AboutTable(name, request.Add(lookup, *table->version, device)));
  }
  return request;
}

absl::Status Request::Add(const LookupSpec& lookup, const Version& version,
                          const backend::Device& device) {
  LUTD_RETURN_IF_ERROR(
      CheckLookup(lookup.request, LengthOf(lookup.input), LengthOf(lookup.weights)));
  const Memory memory = lookup.memory;
  LUTD_ASSIGN_OR_RETURN(JobPlan plan, PlanJob(lookup.request, version, memory, device));
  Bytes output;
  if (lookup.memory != Memory::kPageable) {
    LUTD_ASSIGN_OR_RETURN(plan.task.job.output, AddInPlace(lookup.request, lookup.output, plan));
    output = {plan.task.job.output, plan.result.size_bytes()};
  } else {
    LUTD_RETURN_IF_ERROR(AddToReply(lookup.request, plan.result));
  }
  if (plan.task.job.tiles != 0) {
    has_task_.set(results_.size());
    tasks_.push_back(plan.task);
    read_bytes_ += plan.read_bytes;
    arena_bytes_ += StagingBytes(lookup, plan.result.size_bytes());
  }
  results_.push_back({std::move(plan.result), output});
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> Request::AddInPlace(const LookupRequest& lookup,
                                               std::span<std::byte> output, const JobPlan& plan) {
  const TensorView& input = InputOf(lookup);
  LUTD_RETURN_IF_ERROR(CheckLimit("the length of the input", input.spec.elements(), kMaxJobItems));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of rows", plan.task.job.count, kMaxJobItems));
  // A staged pool's tile may be all of it, and a stop of the kernel waits for that.
  if (plan.task.job.operation == detail::Operation::kPool &&
      plan.task.job.road == detail::Road::kStaged) {
    LUTD_RETURN_IF_ERROR(
        CheckLimit("the size of the input", input.spec.size_bytes(), kMaxMessageBytes));
  }
  LUTD_RETURN_IF_ERROR(CheckAligned(input.bytes.data()));
  LUTD_RETURN_IF_ERROR(CheckAligned(output.data()));
  if (const TensorView* const weights = WeightsOf(lookup)) {
    LUTD_RETURN_IF_ERROR(CheckAligned(weights->bytes.data()));
  }

  if (std::exchange(last_output_, output.data()) != output.data()) last_output_used_bytes_ = 0;
  output = output.subspan(std::min(last_output_used_bytes_, output.size()));
  if (plan.result.size_bytes() > output.size() / detail::kVectorBytes * detail::kVectorBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat(ToString(plan.result), ", padded to a multiple of ", detail::kVectorBytes,
                     " bytes, does not fit an output of ", output.size()));
  }
  last_output_used_bytes_ += PaddedSize(plan.result.size_bytes());
  return output.data();
}

absl::Status Request::AddToReply(const LookupRequest& lookup, const TensorSpec& result) {
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the size of the input", InputOf(lookup).spec.size_bytes(), kMaxMessageBytes));
  reply_bytes_ = SaturatingAdd(
      reply_bytes_ + kResultOverheadBytes + result.record.description.size(), result.size_bytes());
  return CheckLimit("the size of the reply", reply_bytes_, kMaxMessageBytes);
}

std::span<Task> Request::Stage(std::byte* staging) {
  Stager stager(staging);
  Task* task = tasks_.data();
  for (size_t i = 0; i < lookups_.size(); ++i) {
    if (!has_task_[i]) continue;
    const LookupSpec& lookup = lookups_[i];
    const auto reach = [&](Rope input) {
      return lookup.memory != Memory::kPageable ? input.front().data() : stager.Copy(input);
    };
    detail::Job& job = task++->job;
    job.input = reach(lookup.input);
    if (const auto* pool = std::get_if<PoolRequest>(&lookup.request)) {
      if (pool->weights) job.pool.weights = reach(lookup.weights);
      if (pool->offsets) job.pool.starts = stager.CopyStarts(*pool);
    }
    if (lookup.memory != Memory::kPageable) continue;
    const uint64_t size_bytes = results_[i].spec.size_bytes();
    job.output = stager.Take(size_bytes);
    results_[i].bytes = {job.output, size_bytes};
  }
  return tasks_;
}

absl::StatusOr<std::vector<TensorView>> Request::Finish(backend::Backend& backend) && {
  Task* task = tasks_.data();
  for (size_t i = 0; i < lookups_.size(); ++i) {
    if (!has_task_[i]) continue;
    if (task->first_bad != detail::Completion::kNoBadIndex) {
      return AboutTable(TableOf(lookups_[i].request), BadIndexError(lookups_[i], *task, backend));
    }
    ++task;
  }
  return std::move(results_);
}

}  // namespace lutd::engine
