#include "server/engine/batch.h"

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "kernels/core/macros.h"
#include "kernels/core/sizes.h"
#include "kernels/gather.h"
#include "kernels/indices.h"
#include "lutd/limits.h"
#include "server/engine/staging.h"

namespace lutd {
namespace {

uint64_t Padded(uint64_t size_bytes) { return RoundUp(size_bytes, Staging::kAlignmentBytes); }

absl::Status BadIndexError(const GatherSpec& gather, const Task& task) {
  const uint32_t index_bytes = task.job.index_type.size_bytes;
  uint64_t bits = 0;
  std::memcpy(&bits, &gather.indices.bytes[task.first_bad * index_bytes], index_bytes);
  const IndexValue index(bits, task.job.index_type);
  return absl::OutOfRangeError(absl::StrCat("index ", index.negative ? "-" : "", index.magnitude,
                                            " at position ", gather.first_position + task.first_bad,
                                            " is out of range for ", task.job.table.rows, " rows"));
}

}  // namespace

absl::StatusOr<Batch> Batch::Check(const Catalog& catalog, std::span<const GatherSpec> gathers) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(gathers.size()));
  Batch batch(gathers);
  for (const GatherSpec& gather : gathers) {
    LUTD_ASSIGN_OR_RETURN(const Table* table, catalog.Find(gather.table));
    LUTD_RETURN_IF_ERROR(AboutTable(gather.table, batch.Add(gather, *table->version)));
  }
  return batch;
}

absl::Status Batch::Add(const GatherSpec& gather, const Version& version) {
  LUTD_RETURN_IF_ERROR(CheckIndices(gather.indices));
  const TensorSpec& table = version.spec();
  TensorSpec result{table.dtype, gather.indices.spec.shape, table.record};
  result.shape.insert(result.shape.end(), table.shape.begin() + 1, table.shape.end());
  const uint64_t size_bytes = result.size_bytes();
  reply_bytes_ = SaturatingAdd(
      reply_bytes_ + kResultOverheadBytes + result.record.description.size(), size_bytes);
  LUTD_RETURN_IF_ERROR(CheckLimit("the size of the reply", reply_bytes_, kMaxMessageBytes));

  results_.push_back({std::move(result), {}});
  read_bytes_ += size_bytes;
  staging_bytes_ += Padded(gather.indices.bytes.size()) + Padded(size_bytes);
  if (gather.indices.bytes.empty()) return absl::OkStatus();

  Job& job = tasks_.emplace_back().job;
  job.operation = Operation::kGather;
  job.table = version.handle();
  job.index_type = IndexType::Of(gather.indices.spec.dtype);
  job.mode = gather.mode;
  job.count = gather.indices.spec.elements();
  CutIntoTiles(job);
  return absl::OkStatus();
}

std::span<Task> Batch::Stage(std::byte* staging) {
  auto task = tasks_.begin();
  for (size_t i = 0; i < gathers_.size(); ++i) {
    const std::span<const std::byte> indices = gathers_[i].indices.bytes;
    if (indices.empty()) continue;
    Job& job = task++->job;
    // Not std::ranges::copy, which in GCC 12 and 13 goes a byte at a time.
    std::memcpy(staging, indices.data(), indices.size());
    job.indices = staging;
    job.output = staging + Padded(indices.size());
    results_[i].bytes = {job.output, job.count * job.table.row_bytes};
    staging = job.output + Padded(results_[i].bytes.size());
  }
  return tasks_;
}

absl::StatusOr<std::vector<TensorView>> Batch::Finish() && {
  auto task = tasks_.begin();
  for (const GatherSpec& gather : gathers_) {
    if (gather.indices.bytes.empty()) continue;
    if (task->first_bad != Completion::kNoBadIndex) {
      return AboutTable(gather.table, BadIndexError(gather, *task));
    }
    ++task;
  }
  return std::move(results_);
}

}  // namespace lutd
