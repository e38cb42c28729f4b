#include "client/lutctl/reports.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/formats/numbers.h"
#include "common/errors.h"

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

// Such as "float32[1000, 64] in int8 with uint64 keys and a default row".
std::string TypeText(const TensorSpec& spec, const Schema& schema) {
  std::string text = ToString(DecodedSpec(spec, schema));
  if (schema.quantization != Quantization::kNone) {
    absl::StrAppend(&text, " in ", std::string(NameOf(schema.quantization)));
  }
  if (!schema.key_dtype) return text;
  if (IsKeysAlone(spec, schema))
    return ToString({*schema.key_dtype, {spec.shape[0]}}) + " keys alone";
  return absl::StrCat(text, " with ", std::string(NameOf(*schema.key_dtype)), " keys",
                      schema.has_default ? " and a default row" : "");
}

std::string RangeText(RowRange rows) {
  return rows.empty() ? "-" : absl::StrCat(rows.first, ":", rows.end);
}

std::string PositionsText(const Axis& axis) {
  const auto ends = [](double first, double last) {
    return formats::Shortest(first) + " to " + formats::Shortest(last);
  };
  if (axis.shaper) return ends(axis.shaper->domain.first, axis.shaper->domain.last) + " shaped";
  if (const auto* const range = std::get_if<Range>(&axis.positions)) {
    return ends(range->first, range->last);
  }
  const auto& knots = std::get<Knots>(axis.positions);  // The daemon takes no empty axis.
  return absl::StrCat(ends(knots.front(), knots.back()), " in ", knots.size(), " knots");
}

std::string GridText(const Grid& grid) {
  if (grid.axes.empty()) return "no grid";
  const auto append = [](std::string* text, const Axis& axis) {
    if (!axis.name.empty()) *text += Quote(axis.name) + " ";
    *text += PositionsText(axis) + (axis.log ? " (log)" : "");
  };
  return absl::StrCat(grid.color ? "color " : "", "grid", grid.per_channel ? " per channel" : "",
                      ": ", absl::StrJoin(grid.axes, ", ", append));
}

std::string TimeText(std::chrono::sys_time<std::chrono::milliseconds> time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ",
                          absl::FromUnixMillis(time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

Json RangeJson(RowRange rows) { return {{"first", rows.first}, {"end", rows.end}}; }

Json SpecJson(const TensorSpec& spec, const Schema& schema) {
  Json json = {{"dtype", NameOf(spec.dtype)},
               {"shape", spec.shape},
               {"size_bytes", DataBytes(spec, schema)}};
  if (spec.dtype == DType::kRecord) {
    json["record"] = {{"size_bytes", spec.record.size_bytes},
                      {"description", spec.record.description}};
  }
  if (schema.key_dtype) {
    json["keys"] = {{"dtype", NameOf(*schema.key_dtype)}, {"has_default", schema.has_default}};
  }
  if (schema.quantization != Quantization::kNone) {
    json["quantization"] = {{"type", NameOf(schema.quantization)},
                            {"columns", DecodedSpec(spec, schema).shape[1]}};
  }
  return json;
}

Json TablesJson(const std::vector<TableInfo>& tables) {
  Json entries = Json::array();
  for (const TableInfo& table : tables) {
    Json& entry = entries.emplace_back(Json{{"name", table.name}});
    entry.update(SpecJson(table.spec, table.schema));
    const auto& [lookups, last_used] = table.usage;
    entry.update({{"generation", table.generation},
                  {"crc32", table.crc32},
                  {"placement", NameOf(table.residency.placement)},
                  {"copies", table.residency.copies},
                  {"sms_per_copy", table.residency.sms_per_copy},
                  {"grid_axes", table.grid_axes},
                  {"outside", NameOf(table.outside)},
                  {"hot", RangeJson(table.hot)},
                  {"rows_on_chip", RangeJson(table.residency.rows)},
                  {"lookups", lookups},
                  {"last_used", last_used ? Json(TimeText(*last_used)) : Json()}});
  }
  return entries;
}

std::string Dump(const Json& json, int indent = 2) {
  // The name of a store's folder need not be UTF-8.
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string FormatSize(uint64_t bytes) {
  constexpr auto kUnits = std::to_array({"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"});
  const int unit = (static_cast<int>(std::bit_width(bytes | 1)) - 1) / 10;
  return absl::StrFormat("%.4g %s", std::ldexp(bytes, -10 * unit), kUnits[unit]);
}

std::string ToText(const Listing& listing) {
  Rows rows = {{"NAME", "TYPE", "SIZE", "GENERATION", "PLACEMENT", "GRID AXES", "OUTSIDE",
                "COPIES ON CHIP", "ROWS ON CHIP", "HOT ROWS", "LOOKUPS", "LAST USED"}};
  for (const TableInfo& table : listing.tables) {
    const auto& [lookups, last_used] = table.usage;
    rows.push_back({table.name, TypeText(table.spec, table.schema),
                    FormatSize(DataBytes(table.spec, table.schema)), absl::StrCat(table.generation),
                    std::string(NameOf(table.residency.placement)),
                    table.grid_axes == 0 ? "-" : absl::StrCat(table.grid_axes),
                    std::string(NameOf(table.outside)), Copies(table.residency),
                    RangeText(table.residency.rows), RangeText(table.hot), absl::StrCat(lookups),
                    last_used ? TimeText(*last_used) : "-"});
  }
  return Align(rows);
}

std::string ToJson(const Listing& listing) {
  return Dump({{"catalog_id", listing.catalog_id},
               {"generation", listing.generation},
               {"tables", TablesJson(listing.tables)}});
}

std::string DeletedToText(const Listing& listing) {
  Rows rows = {{"NAME", "TYPE", "SIZE", "DELETED IN GENERATION"}};
  for (const TableInfo& table : listing.tables) {
    rows.push_back({table.name, TypeText(table.spec, table.schema),
                    FormatSize(DataBytes(table.spec, table.schema)),
                    absl::StrCat(table.generation)});
  }
  return Align(rows);
}

std::string ToText(const History& history) {
  const std::vector<VersionInfo>& versions = history.versions;
  Rows rows = {{"GENERATION", "COMMITTED", "BY", "TYPE", "SIZE", "CRC-32"}};
  for (const VersionInfo& version : versions) {
    rows.push_back({absl::StrCat(version.generation), TimeText(version.commit_time),
                    std::string(NameOf(version.origin)), TypeText(version.spec, version.schema),
                    FormatSize(DataBytes(version.spec, version.schema)),
                    absl::StrCat(absl::Hex(version.crc32, absl::kZeroPad8))});
  }
  if (versions.empty() || versions.front().end_generation == 0) return Align(rows);
  return absl::StrCat(Align(rows), "deleted in generation ", versions.front().end_generation,
                      "; `lutctl rollback` brings it back\n");
}

std::string ToJson(const History& history) {
  Json entries = Json::array();
  for (const VersionInfo& version : history.versions) {
    Json& entry = entries.emplace_back(Json{{"generation", version.generation},
                                            {"end_generation", version.end_generation},
                                            {"origin", NameOf(version.origin)},
                                            {"commit_time", TimeText(version.commit_time)},
                                            {"crc32", version.crc32}});
    entry.update(SpecJson(version.spec, version.schema));
  }
  return Dump({{"catalog_id", history.catalog_id}, {"versions", entries}});
}

std::string ToText(const TableSummary& table) {
  std::string text = absl::StrCat(table.name, " is ", TypeText(table.spec, table.schema));
  if (table.schema == Schema{}) {  // Others have no grid.
    absl::StrAppend(&text, "; ", GridText(table.grid),
                    "; outside: ", std::string(NameOf(table.grid.outside)));
  }
  if (!table.hot.empty()) absl::StrAppend(&text, "; hot rows: ", RangeText(table.hot));
  if (table.replaced)
    absl::StrAppend(&text, "; replaced ", TypeText(*table.replaced, table.replaced_schema));
  return text + '\n';
}

std::string ToText(const Transfer& transfer) {
  std::string text = absl::StrCat("generation ", transfer.generation, "\n");
  for (const TableSummary& table : transfer.tables) text += ToText(table);
  return text;
}

std::string ToJson(const Transfer& transfer) {
  Json entries = Json::array();
  for (const TableSummary& table : transfer.tables) {
    Json& entry = entries.emplace_back(Json{{"name", table.name}});
    entry.update(SpecJson(table.spec, table.schema));
    entry.update({{"grid_axes", table.grid.axes.size()},
                  {"outside", NameOf(table.grid.outside)},
                  {"hot", RangeJson(table.hot)}});
    if (table.replaced) entry["replaced"] = SpecJson(*table.replaced, table.replaced_schema);
  }
  return Dump({{"catalog_id", transfer.catalog_id},
               {"generation", transfer.generation},
               {"tables", entries}});
}

std::string ToText(const WatchEvent& event) {
  std::string text;
  for (const TableInfo& table : event.changed) {
    absl::StrAppend(&text, "generation ", table.generation, ": ", table.name, " is ",
                    TypeText(table.spec, table.schema), "\n");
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
      {"store", status.store},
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
               {"store", status.store},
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
