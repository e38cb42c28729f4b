#include "server/engine/dispatch/resolve.h"

#include <algorithm>
#include <utility>

#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "kernels/resolve/resolve.h"

namespace lutd::engine {
namespace {

uint64_t LongestBag(const PoolRequest& pool) {
  if (!pool.offsets) return pool.indices.spec.shape[1];
  uint64_t longest = 0;
  for (uint64_t bag = 0; bag < BagCount(pool); ++bag) {
    longest = std::max(longest, BagStart(pool, bag + 1) - BagStart(pool, bag));
  }
  return longest;
}

uint64_t ReadBytes(const resident::Work& work, const Grid& grid) {
  const uint64_t count = work.lookup.count;
  if (work.lookup.operation != resident::Operation::kInterp) {
    return std::max(work.bags.total, count) * std::max(work.table->row_bytes, 1U);
  }
  const resident::InterpArgs& args = work.lookup.interp;
  return count * (args.result_bytes / args.result_type.size_bytes) *
         work.table->element.size_bytes *
         resident::EntriesPerPoint(args.method, grid.per_channel ? 1 : args.rank);
}

}  // namespace

absl::StatusOr<ResolvedLookup> Resolve(const LookupRequest& lookup, const Version& version,
                                       resident::Access access) {
  LUTD_ASSIGN_OR_RETURN(resolve::Resolved resolved,
                        resolve::Resolve(lookup, version.spec(), version.schema(), version.grid()));
  const auto work_in = [&](Part part) {
    return resident::Work{.lookup = resolved.lookup,
                          .table = &version.descriptor(part),
                          .on_device = version.device_descriptor(part),
                          .access = access};
  };
  resident::Work work = work_in(resolved.part);
  if (const auto* pool = std::get_if<PoolRequest>(&lookup)) {
    work.bags = {pool->indices.spec.elements(), LongestBag(*pool)};
  }
  std::optional<resident::Work> find;
  if (resolved.find) {
    find = work_in(Part::kIndex);
    find->lookup.operation = resident::Operation::kFind;
    find->lookup.find = *resolved.find;
    find->lookup.count = std::min(InputOf(lookup).spec.elements(), kMaxJobItems);
    work.lookup.input_type = NumberType::Of(DType::kInt32);
  }
  return ResolvedLookup{work, std::move(resolved.result), resolved.part, find,
                        ReadBytes(work, version.grid())};
}

}  // namespace lutd::engine
