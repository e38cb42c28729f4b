#include "tests/bench/compare.h"

#include "absl/strings/str_cat.h"

namespace lutd::bench {

Cell CellOf(const UserData& data) {
  return {.name = "gather", .table = data.table.spec, .input = data.indices.spec.dtype};
}

Comparison Compare(Workbench& workbench, const UserData& data, bool with_baselines) {
  workbench.Load(CellOf(data), data.table.bytes, data.indices.bytes);
  const uint32_t room_bytes = workbench.device().chip.table_bytes_per_block;
  const uint32_t without_room =
      detail::Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - room_bytes;

  Comparison comparison;
  std::vector<Setting>& settings = comparison.settings;
  settings = {
      {"auto", "no flags", workbench.TimeLutd({}, {})},
      {"per-sm", "`lutd --placement per-sm`", workbench.TimeLutd({.max_cluster_size = 1}, {})},
      {"off-chip", "",
       workbench.TimeLutd({.max_cluster_size = 1, .max_shared_bytes = without_room}, {})}};

  const Placement placement = settings.front().score.residency.placement;
  const RowRange hot = DensestRange(data.lookups_by_row, room_bytes / data.table.spec.row_bytes());
  if (placement != Placement::kPerSm && placement != Placement::kCluster && !hot.empty()) {
    settings.push_back({"hot", absl::StrCat("`lutctl put --hot ", hot.first, ":", hot.end, "`"),
                        workbench.TimeLutd({}, hot)});
  }
  if (with_baselines) comparison.baselines = workbench.TimeBaselines();
  comparison.copy_limit = workbench.CopyLimit();
  return comparison;
}

}  // namespace lutd::bench
