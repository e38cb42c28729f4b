#include "server/store/version_record.h"

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/errors.h"

namespace lutd::store {
namespace {

// This library writes doubles so that they read back bit for bit.
using Json = nlohmann::json;

// Enumerators are stored by name, and count from 1.
template <class Enum>
Enum Named(const std::string& name, Enum last) {
  for (int value = 1; value <= static_cast<int>(last); ++value) {
    if (NameOf(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  }
  throw std::invalid_argument(name + " is unknown");
}

Json RangeToJson(const Range& range) { return Json::array({range.first, range.last}); }
Range RangeFromJson(const Json& json) { return {json.at(0), json.at(1)}; }

Json AxisToJson(const Axis& axis) {
  Json json;
  if (const auto* knots = std::get_if<Knots>(&axis.positions)) {
    json["knots"] = *knots;
  } else {
    json["range"] = RangeToJson(std::get<Range>(axis.positions));
  }
  if (axis.log) json["log"] = true;
  if (!axis.name.empty()) json["name"] = axis.name;
  if (axis.shaper) {
    json["shaper"] = {{"domain", RangeToJson(axis.shaper->domain)},
                      {"values", axis.shaper->values}};
  }
  return json;
}

Axis AxisFromJson(const Json& json) {
  Axis axis{.log = json.value("log", false), .name = json.value("name", "")};
  if (json.contains("knots")) {
    axis.positions = json.at("knots").get<Knots>();
  } else {
    axis.positions = RangeFromJson(json.at("range"));
  }
  if (const auto shaper = json.find("shaper"); shaper != json.end()) {
    axis.shaper = Shaper{RangeFromJson(shaper->at("domain")), shaper->at("values")};
  }
  return axis;
}

Json RefsToJson(const ChunkRefs& refs) {
  Json json = Json::array();
  for (const auto& [id, crc32] : refs) json.push_back(Json::array({id, crc32}));
  return json;
}

ChunkRefs RefsFromJson(const Json& json) {
  ChunkRefs refs;
  for (const Json& ref : json) refs.push_back({ref.at(0), ref.at(1)});
  return refs;
}

// Format 1 does not have the key, and all its tables clamp.
Outside OutsideIn(const Json& json) {
  return Named(json.value("outside", "clamp"), Outside::kExtrapolate);
}

// A key is left out if it has its default.
void AddSchema(const Schema& schema, Json& json) {
  if (schema.key_dtype) json["key_dtype"] = NameOf(*schema.key_dtype);
  if (schema.has_default) json["has_default"] = true;
  if (schema.quantization != Quantization::kNone)
    json["quantization"] = NameOf(schema.quantization);
}

Schema SchemaIn(const Json& json) {
  Schema schema{.has_default = json.value("has_default", false)};
  if (json.contains("key_dtype")) schema.key_dtype = Named(json.at("key_dtype"), DType::kRecord);
  if (json.contains("quantization")) {
    schema.quantization = Named(json.at("quantization"), Quantization::kInt4);
  }
  return schema;
}

Time TimeFromJson(const Json& json) { return Time(Time::duration(json.get<int64_t>())); }

template <class T>
absl::StatusOr<T> Parse(const char* what, std::string_view text, const auto& convert) {
  try {
    return convert(Json::parse(text));
  } catch (const std::exception& error) {
    return absl::DataLossError(absl::StrCat("its ", what, " is damaged: ", Quote(error.what())));
  }
}

}  // namespace

std::string VersionRecord::ToJson() const {
  const auto& [commit_time, spec, grid_axes, hot, crc32, outside, schema] = summary;
  Json json{{"name", key.name},
            {"generation", key.generation},
            {"origin", NameOf(origin)},
            {"commit_time_unix_ms", commit_time.time_since_epoch().count()},
            {"dtype", NameOf(spec.dtype)},
            {"shape", spec.shape},
            {"record_bytes", spec.record.size_bytes},
            {"record_description", spec.record.description},
            {"grid_axes", grid_axes},
            {"outside", NameOf(outside)},
            {"hot", Json::array({hot.first, hot.end})},
            {"crc32", crc32},
            {"nodes", RefsToJson(root.nodes)},
            {"grid", RefsToJson(root.grid)}};
  AddSchema(schema, json);
  return json.dump();
}

absl::StatusOr<VersionRecord> VersionRecord::FromJson(std::string_view text) {
  return Parse<VersionRecord>("record", text, [](const Json& json) {
    return VersionRecord{{json.at("name"), json.at("generation")},
                         Named(json.at("origin"), Origin::kRollback),
                         {TimeFromJson(json.at("commit_time_unix_ms")),
                          {Named(json.at("dtype"), DType::kRecord),
                           json.at("shape"),
                           {json.at("record_bytes"), json.at("record_description")}},
                          json.value("grid_axes", 0U),
                          {json.at("hot").at(0), json.at("hot").at(1)},
                          json.at("crc32"),
                          OutsideIn(json),
                          SchemaIn(json)},
                         {RefsFromJson(json.value("nodes", Json::array())),
                          RefsFromJson(json.value("grid", Json::array()))}};
  });
}

std::string GridToJson(const Grid& grid) {
  Json axes = Json::array();
  for (const Axis& axis : grid.axes) axes.push_back(AxisToJson(axis));
  return Json{{"axes", std::move(axes)},
              {"per_channel", grid.per_channel},
              {"outside", NameOf(grid.outside)},
              {"color", grid.color}}
      .dump();
}

absl::StatusOr<Grid> GridFromJson(std::string_view text) {
  return Parse<Grid>("grid", text, [](const Json& json) {
    Grid grid{.per_channel = json.at("per_channel"),
              .outside = OutsideIn(json),
              .color = json.value("color", false)};
    for (const Json& axis : json.at("axes")) grid.axes.push_back(AxisFromJson(axis));
    return grid;
  });
}

std::string HistoryToJson(const History& history) {
  Json json;
  for (const auto& [generation, origin, end_generation, is_set_aside] : history.versions) {
    json["versions"].push_back(
        Json::array({generation, NameOf(origin), end_generation, is_set_aside}));
  }
  if (history.deleted_at) json["deleted_unix_ms"] = history.deleted_at->time_since_epoch().count();
  if (!history.jumps.empty()) json["jumps"] = history.jumps;
  if (history.first_generation != 0) json["first_generation"] = history.first_generation;
  return json.dump();
}

absl::StatusOr<History> HistoryFromJson(std::string_view text) {
  return Parse<History>("history", text, [](const Json& json) {
    History history;
    for (const Json& each : json.at("versions")) {
      history.versions.push_back(
          {each.at(0), Named(each.at(1), Origin::kRollback), each.at(2), each.at(3)});
    }
    if (json.contains("deleted_unix_ms"))
      history.deleted_at = TimeFromJson(json["deleted_unix_ms"]);
    history.jumps = json.value("jumps", history.jumps);
    history.first_generation = json.value("first_generation", uint64_t{0});
    return history;
  });
}

}  // namespace lutd::store
