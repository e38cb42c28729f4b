#include "server/engine/dispatch/request.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "common/checks.h"
#include "common/errors.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/sizes.h"
#include "kernels/resolve/out_of_range.h"
#include "server/engine/memory/arena.h"
#include "server/engine/memory/stream_copy.h"

namespace lutd::engine {
namespace {

bool IsInPlace(const LookupSpec& lookup) { return lookup.memory != Memory::kPageable; }

resident::Access AccessTo(Memory memory, const backend::Device& device) {
  if (memory == Memory::kDevice) return resident::Access::kDevice;
  return device.streams_host_memory ? resident::Access::kHost : resident::Access::kOverBus;
}

uint64_t InArena(uint64_t size_bytes) { return RoundUp(size_bytes, Arena::kAlignmentBytes); }

uint64_t StartsBytes(const PoolRequest& pool) { return (BagCount(pool) + 1) * sizeof(uint32_t); }

uint64_t ListBytes(const LookupSpec& lookup, const resident::Work& work) {
  return resident::PoolLister::BytesFor(work, /*is_ragged=*/OffsetsOf(lookup.request) != nullptr);
}

uint64_t ArenaBytes(const LookupSpec& lookup, const ResolvedLookup& resolved) {
  const auto* pool = std::get_if<PoolRequest>(&lookup.request);
  const uint64_t starts = pool != nullptr && pool->offsets ? InArena(StartsBytes(*pool)) : 0;
  const uint64_t for_bags = starts + InArena(ListBytes(lookup, resolved.work));
  if (IsInPlace(lookup)) return for_bags;
  return for_bags + InArena(LengthOf(lookup.input)) + InArena(LengthOf(lookup.weights)) +
         InArena(resolved.result.size_bytes());
}

absl::Status CheckAligned(const std::byte* buffer) {
  if (reinterpret_cast<uintptr_t>(buffer) % kBufferAlignmentBytes == 0) return absl::OkStatus();
  return Invalid("a buffer does not start on a multiple of ", kBufferAlignmentBytes, " bytes");
}

uint64_t NumbersBytes(const resident::Work& find) {
  return InArena(uint64_t{find.lookup.count} * sizeof(int32_t));
}

void AddTask(Request::Step& step, const Task& task, const Table& table, Part part) {
  const resident::Work& work = task.work;
  const bool is_pool = work.lookup.operation == resident::Operation::kPool;
  step.tasks.push_back(task);
  step.uses.push_back({&table, part, is_pool ? work.bags.total : work.lookup.count,
                       work.access == resident::Access::kDevice && IsLarge(work)});
}

// `lookup` has the input that the client gave.
absl::Status ErrorOf(const resident::Lookup& lookup, uint64_t first_bad, const LookupSpec& spec,
                     const Version& version, backend::Backend& backend) {
  const auto read = [&](std::span<std::byte> to, const std::byte* from) {
    if (IsInPlace(spec)) return DeviceStatus(backend.Download(to, from));
    std::memcpy(to.data(), from, to.size());
    return absl::OkStatus();
  };
  return resolve::OutOfRangeError(lookup, first_bad, spec.first_position, version.spec(),
                                  version.schema(), version.grid(), read);
}

// Fills a request's piece of the arena from front to back.
class ArenaWriter {
 public:
  explicit ArenaWriter(std::byte* start) : next_(start) {}

  std::byte* Take(uint64_t size_bytes) { return std::exchange(next_, next_ + InArena(size_bytes)); }

  const std::byte* Copy(Rope bytes) {
    std::byte* const copy = Take(LengthOf(bytes));
    StreamCopy(bytes, copy);
    return copy;
  }

  const std::byte* CopyStarts(const PoolRequest& pool) {
    std::byte* const starts = Take(StartsBytes(pool));
    for (uint64_t bag = 0; bag <= BagCount(pool); ++bag) {
      const uint32_t start = BagStart(pool, bag);
      std::memcpy(starts + bag * sizeof start, &start, sizeof start);
    }
    return starts;
  }

 private:
  std::byte* next_;
};

}  // namespace

absl::StatusOr<Request> Request::Check(const Catalog& catalog, std::span<const LookupSpec> lookups,
                                       const backend::Device& device) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(lookups.size()));
  Request request(lookups);
  for (const LookupSpec& lookup : lookups) {
    const std::string& name = TableOf(lookup.request);
    LUTD_ASSIGN_OR_RETURN(const Table* table, catalog.Find(name));
    LUTD_RETURN_IF_ERROR(AboutTable(name, request.Add(lookup, *table, device)));
  }
  return request;
}

absl::Status Request::Add(const LookupSpec& lookup, const Table& table,
                          const backend::Device& device) {
  LUTD_RETURN_IF_ERROR(
      CheckLookup(lookup.request, LengthOf(lookup.input), LengthOf(lookup.weights)));
  LUTD_ASSIGN_OR_RETURN(ResolvedLookup resolved,
                        Resolve(lookup.request, *table.version, AccessTo(lookup.memory, device)));
  resident::Work& work = resolved.work;
  work.is_output_in_host = lookup.is_output_in_host;
  Bytes output;
  if (IsInPlace(lookup)) {
    LUTD_ASSIGN_OR_RETURN(work.lookup.output, AddInPlace(lookup, resolved));
    output = {work.lookup.output, resolved.result.size_bytes()};
  } else {
    LUTD_RETURN_IF_ERROR(AddToReply(lookup.request, resolved.result));
  }
  if (work.lookup.count != 0) {
    AddTask(rest_, {work, results_.size()}, table, resolved.part);
    if (resolved.find && resolved.find->lookup.count != 0) {
      AddTask(finds_, {*resolved.find, results_.size()}, table, Part::kIndex);
      numbers_bytes_ += NumbersBytes(*resolved.find);
    }
    read_bytes_ += resolved.read_bytes;
    arena_bytes_ += ArenaBytes(lookup, resolved);
  }
  results_.push_back({std::move(resolved.result), output});
  return absl::OkStatus();
}

// Returns where the result goes.
absl::StatusOr<std::byte*> Request::AddInPlace(const LookupSpec& lookup,
                                               const ResolvedLookup& resolved) {
  LUTD_CHECK(lookup.input.size() == 1);
  LUTD_CHECK(lookup.weights.size() <= 1);
  const TensorSpec& input = InputOf(lookup.request).spec;
  const resident::Work& work = resolved.work;
  LUTD_RETURN_IF_ERROR(CheckLimit("the length of the input", input.elements(), kMaxJobItems));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of rows", work.lookup.count, kMaxJobItems));
  std::span<std::byte> output = lookup.output;
  LUTD_RETURN_IF_ERROR(CheckAligned(lookup.input.front().data()));
  LUTD_RETURN_IF_ERROR(CheckAligned(output.data()));
  for (const Bytes weights : lookup.weights) LUTD_RETURN_IF_ERROR(CheckAligned(weights.data()));

  if (std::exchange(last_output_, output.data()) != output.data()) last_output_used_bytes_ = 0;
  output = output.subspan(std::min(last_output_used_bytes_, output.size()));
  const uint64_t result_bytes = resolved.result.size_bytes();
  if (result_bytes > output.size() / kBufferAlignmentBytes * kBufferAlignmentBytes) {
    return MakeError(ErrorReason::kLimitExceeded, ToString(resolved.result),
                     ", padded to a multiple of ", kBufferAlignmentBytes,
                     " bytes, does not fit an output of ", output.size());
  }
  last_output_used_bytes_ += PaddedSize(result_bytes);
  return output.data();
}

absl::Status Request::AddToReply(const LookupRequest& lookup, const TensorSpec& result) {
  LUTD_RETURN_IF_ERROR(
      CheckLimit("the size of the input", InputOf(lookup).spec.size_bytes(), kMaxMessageBytes));
  reply_bytes_ = SaturatingAdd(
      reply_bytes_ + kResultOverheadBytes + result.record.description.size(), result.size_bytes());
  return CheckLimit("the size of the reply", reply_bytes_, kMaxMessageBytes);
}

void Request::CopyInputs(std::byte* pinned, std::byte* on_device) {
  ArenaWriter arena(pinned);
  ArenaWriter numbers(on_device != nullptr ? on_device : arena.Take(numbers_bytes_));
  auto* find = finds_.tasks.begin();
  for (Task& task : rest_.tasks) {
    const LookupSpec& spec = lookups_[task.index];
    const auto for_kernel = [&](Rope input) {
      return IsInPlace(spec) ? input.front().data() : arena.Copy(input);
    };
    resident::Lookup& lookup = task.work.lookup;
    lookup.input = for_kernel(spec.input);
    if (find != finds_.tasks.end() && find->index == task.index) {
      resident::Work& work = find++->work;
      work.lookup.input = lookup.input;
      lookup.input = work.lookup.output = numbers.Take(NumbersBytes(work));
      work.is_output_in_host = on_device == nullptr;
    }
    if (const auto* pool = std::get_if<PoolRequest>(&spec.request)) {
      if (pool->weights) lookup.pool.weights = for_kernel(spec.weights);
      if (pool->offsets) lookup.pool.starts = arena.CopyStarts(*pool);
      if (const uint64_t size_bytes = ListBytes(spec, task.work)) {
        task.lister.emplace(task.work, arena.Take(size_bytes));
      }
    }
    if (IsInPlace(spec)) continue;
    TensorView& result = results_[task.index];
    const uint64_t size_bytes = result.spec.size_bytes();
    lookup.output = arena.Take(size_bytes);
    result.bytes = {lookup.output, size_bytes};
  }
}

absl::StatusOr<std::vector<TensorView>> Request::Finish(backend::Backend& backend) && {
  for (size_t i = 0; i < rest_.tasks.size(); ++i) {
    const Task& task = rest_.tasks[i];
    if (!task.has_failed()) continue;
    const LookupSpec& spec = lookups_[task.index];
    const auto* const find = std::ranges::find(finds_.tasks, task.index, &Task::index);
    const Task& given = find != finds_.tasks.end() ? *find : task;
    return AboutTable(TableOf(spec.request), ErrorOf(given.work.lookup, task.first_bad, spec,
                                                     *rest_.uses[i].table->version, backend));
  }
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  for (const Use& use : finds_.uses) use.demand().Count(use.lookups, use.is_streamed);
  for (size_t i = 0; i < rest_.uses.size(); ++i) {
    const Use& use = rest_.uses[i];
    use.demand().Count(use.lookups, use.is_streamed);
    if (lookups_[rest_.tasks[i].index].is_counted) use.table->activity->Count(use.lookups, now);
  }
  return std::move(results_);
}

}  // namespace lutd::engine
