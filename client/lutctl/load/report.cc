// Formats the report of a load.
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/lutctl/load/load.h"

namespace lutd::lutctl::load {
namespace {

constexpr auto kPercentiles = std::to_array<std::pair<const char*, double>>(
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}});

struct Rates {
  Rates(const Options& options, const Report& report)
      : requests(static_cast<double>(report.latencies.count()) / report.seconds),
        lookups(requests * static_cast<double>(options.lookups)),
        bytes(lookups * static_cast<double>(options.index_bytes + options.row_bytes)) {}

  double requests;
  double lookups;
  double bytes;  // Of indices and rows.
};

}  // namespace

std::string ToText(const Options& options, const Report& report, const std::string& via) {
  const Rates rates(options, report);
  std::string text = absl::StrFormat(
      "%d requests of %d lookups in %.2f s, from %d client%s via %s; every row was right\n"
      "each second: %.0f requests, %.3f M lookups, %.1f MB of indices and rows\n"
      "microseconds:",
      report.latencies.count(), options.lookups, report.seconds, options.clients,
      options.clients == 1 ? "" : "s", via, rates.requests, rates.lookups / 1e6, rates.bytes / 1e6);
  for (const auto& [name, quantile] : kPercentiles) {
    absl::StrAppendFormat(&text, "  %s %.1f", name, report.latencies.Microseconds(quantile));
  }
  if (report.missed != 0) {
    absl::StrAppendFormat(
        &text, "\n%d more were due, and never sent; lower --rate or add --clients", report.missed);
  }
  return text + '\n';
}

std::string ToJson(const Options& options, const Report& report, const std::string& via) {
  using Json = nlohmann::ordered_json;
  const Rates rates(options, report);
  Json json = {{"via", via},
               {"clients", options.clients},
               {"rate", options.rate ? Json(*options.rate) : Json()},
               {"lookups", options.lookups},
               {"rows", options.rows},
               {"row_bytes", options.row_bytes},
               {"seconds", report.seconds},
               {"requests", report.latencies.count()},
               {"missed", report.missed},
               {"requests_per_second", rates.requests},
               {"lookups_per_second", rates.lookups},
               {"bytes_per_second", rates.bytes}};
  for (const auto& [name, quantile] : kPercentiles) {
    json["latency_us"][name] = report.latencies.Microseconds(quantile);
  }
  return json.dump(2) + '\n';
}

}  // namespace lutd::lutctl::load
