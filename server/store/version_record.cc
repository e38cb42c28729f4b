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
  if (axis.shaper) {
    json["shaper"] = {{"domain", RangeToJson(axis.shaper->domain)},
                      {"values", axis.shaper->values}};
  }
  return json;
}

Axis AxisFromJson(const Json& json) {
  Axis axis;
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

}  // namespace

std::string VersionRecord::ToJson() const {
  const auto& [spec, grid, hot] = header;
  Json axes = Json::array();
  for (const Axis& axis : grid.axes) axes.push_back(AxisToJson(axis));
  return Json{{"name", key.name},
              {"generation", key.generation},
              {"origin", NameOf(origin)},
              {"commit_time_unix_ms", commit_time.time_since_epoch().count()},
              {"dtype", NameOf(spec.dtype)},
              {"shape", spec.shape},
              {"record_bytes", spec.record.size_bytes},
              {"record_description", spec.record.description},
              {"axes", std::move(axes)},
              {"per_channel", grid.per_channel},
              {"hot", Json::array({hot.first, hot.end})},
              {"crc32", crc32}}
      .dump();
}

absl::StatusOr<VersionRecord> VersionRecord::FromJson(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    TableHeader header{{Named(json.at("dtype"), DType::kRecord),
                        json.at("shape"),
                        {json.at("record_bytes"), json.at("record_description")}},
                       {{}, json.at("per_channel")},
                       {json.at("hot").at(0), json.at("hot").at(1)}};
    for (const Json& axis : json.at("axes")) header.grid.axes.push_back(AxisFromJson(axis));
    return VersionRecord{{json.at("name"), json.at("generation")},
                         Named(json.at("origin"), Origin::kRollback),
                         StoredVersion::Time(StoredVersion::Time::duration(
                             json.at("commit_time_unix_ms").get<int64_t>())),
                         std::move(header),
                         json.at("crc32")};
  } catch (const std::exception& error) {
    return absl::DataLossError(absl::StrCat("its record is damaged: ", Quote(error.what())));
  }
}

}  // namespace lutd::store
