#include "client/lutctl/reports.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"

namespace lutd::lutctl {
namespace {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

std::string Align(const Rows& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      absl::StrAppend(&text, row[i], std::string(widths[i] + 2 - row[i].size(), ' '));
    }
    absl::StrAppend(&text, row.back(), "\n");
  }
  return text;
}

std::string Copies(const Residency& residency) {
  if (residency.sms_per_copy <= 1) return absl::StrCat(residency.copies);
  return absl::StrCat(residency.copies, ", each over ", residency.sms_per_copy, " SMs");
}

std::string RangeText(RowRange rows) {
  return rows.empty() ? "-" : absl::StrCat(rows.first, ":", rows.end);
}

Json RangeJson(RowRange rows) { return {{"first", rows.first}, {"end", rows.end}}; }

Json SpecJson(const TensorSpec& spec) {
  Json json = {
      {"dtype", NameOf(spec.dtype)}, {"shape", spec.shape}, {"size_bytes", spec.size_bytes()}};
  if (spec.dtype == DType::kRecord) {
    json["record"] = {{"size_bytes", spec.record.size_bytes},
                      {"description", spec.record.description}};
  }
  return json;
}

Json TablesJson(const std::vector<TableInfo>& tables) {
  Json entries = Json::array();
  for (const TableInfo& table : tables) {
    Json& entry = entries.emplace_back(Json{{"name", table.name}});
    entry.update(SpecJson(table.spec));
    entry.update({{"generation", table.generation},
                  {"crc32", table.crc32},
                  {"placement", NameOf(table.residency.placement)},
                  {"copies", table.residency.copies},
                  {"sms_per_copy", table.residency.sms_per_copy},
                  {"grid_axes", table.grid_axes},
                  {"hot", RangeJson(table.hot)},
                  {"rows_on_chip", RangeJson(table.residency.rows)}});
  }
  return entries;
}

std::string Dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true) + '\n';
}

std::string TimeText(const VersionInfo& version) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ",
                          absl::FromUnixMillis(version.commit_time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

}  // namespace

std::string FormatSize(uint64_t bytes) {
  constexpr auto kUnits = std::to_array({"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"});
  const int unit = (static_cast<int>(std::bit_width(bytes | 1)) - 1) / 10;
  return absl::StrFormat("%.4g %s", std::ldexp(bytes, -10 * unit), kUnits[unit]);
}

std::string ToText(const Listing& listing) {
  Rows rows = {{"NAME", "TYPE", "SIZE", "GENERATION", "PLACEMENT", "GRID AXES", "COPIES ON CHIP",
                "ROWS ON CHIP", "HOT ROWS"}};
  for (const TableInfo& table : listing.tables) {
    rows.push_back({table.name, ToString(table.spec), FormatSize(table.spec.size_bytes()),
                    absl::StrCat(table.generation), std::string(NameOf(table.residency.placement)),
                    table.grid_axes == 0 ? "-" : absl::StrCat(table.grid_axes),
                    Copies(table.residency), RangeText(table.residency.rows),
                    RangeText(table.hot)});
  }
  return Align(rows);
}

std::string ToJson(const Listing& listing) {
  return Dump({{"catalog_id", listing.catalog_id},
               {"generation", listing.generation},
               {"tables", TablesJson(listing.tables)}});
}

std::string ToText(const std::vector<VersionInfo>& versions) {
  Rows rows = {{"GENERATION", "COMMITTED", "BY", "TYPE", "SIZE", "CRC-32"}};
  for (const VersionInfo& version : versions) {
    rows.push_back({absl::StrCat(version.generation), TimeText(version),
                    std::string(NameOf(version.origin)), ToString(version.spec),
                    FormatSize(version.spec.size_bytes()),
                    absl::StrCat(absl::Hex(version.crc32, absl::kZeroPad8))});
  }
  return Align(rows);
}

std::string ToJson(const std::vector<VersionInfo>& versions) {
  Json entries = Json::array();
  for (const VersionInfo& version : versions) {
    Json& entry = entries.emplace_back(Json{{"generation", version.generation},
                                            {"origin", NameOf(version.origin)},
                                            {"commit_time", TimeText(version)},
                                            {"crc32", version.crc32}});
    entry.update(SpecJson(version.spec));
  }
  return Dump({{"versions", entries}});
}

std::string ToText(const WatchEvent& event) {
  std::string text;
  for (const TableInfo& table : event.changed) {
    absl::StrAppend(&text, "generation ", table.generation, ": ", table.name, " is ",
                    ToString(table.spec), "\n");
  }
  for (const std::string& name : event.deleted) {
    absl::StrAppend(&text, "generation ", event.generation, ": ", name, " is deleted\n");
  }
  return text;
}

std::string ToJson(const WatchEvent& event) {
  return Dump({{"catalog_id", event.catalog_id},
               {"generation", event.generation},
               {"changed", TablesJson(event.changed)},
               {"deleted", event.deleted}},
              /*indent=*/-1);
}

std::string ToText(const DaemonStatus& status) {
  const Counters& counters = status.counters;
  return Align({
      {"back end", absl::StrCat(status.backend, ": ", status.device)},
      {"kernel",
       absl::StrCat(status.sms, " SMs in clusters of ", status.cluster_size, ", each with ",
                    FormatSize(status.on_chip_bytes_per_sm), " for tables")},
      {"catalog", absl::StrCat(status.catalog_id, " at generation ", status.generation)},
      {"tables", absl::StrCat(status.tables)},
      {"table memory",
       absl::StrCat(FormatSize(status.table_bytes), " of ", FormatSize(status.max_table_bytes))},
      {"kernel launches", absl::StrCat(counters.kernel_launches)},
      {"on-chip loads", absl::StrCat(counters.on_chip_loads)},
      {"lookups from one SM", absl::StrCat(counters.lookups_per_sm)},
      {"lookups from a cluster", absl::StrCat(counters.lookups_cluster)},
      {"lookups from device memory", absl::StrCat(counters.lookups_device_memory)},
      {"split lookups", absl::StrCat(counters.lookups_split)},
  });
}

std::string ToJson(const DaemonStatus& status) {
  const Counters& counters = status.counters;
  return Dump({{"backend", status.backend},
               {"device", status.device},
               {"catalog_id", status.catalog_id},
               {"generation", status.generation},
               {"tables", status.tables},
               {"table_bytes", status.table_bytes},
               {"max_table_bytes", status.max_table_bytes},
               {"sms", status.sms},
               {"cluster_size", status.cluster_size},
               {"on_chip_bytes_per_sm", status.on_chip_bytes_per_sm},
               {"counters",
                {{"kernel_launches", counters.kernel_launches},
                 {"on_chip_loads", counters.on_chip_loads},
                 {"lookups_per_sm", counters.lookups_per_sm},
                 {"lookups_cluster", counters.lookups_cluster},
                 {"lookups_device_memory", counters.lookups_device_memory},
                 {"lookups_split", counters.lookups_split}}}});
}

}  // namespace lutd::lutctl
