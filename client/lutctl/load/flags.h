// The flags that describe a load.
#pragma once

#include <CLI/CLI.hpp>
#include <cmath>
#include <string>

#include "absl/time/time.h"
#include "client/lutctl/load/load.h"
#include "common/errors.h"
#include "lutd/limits.h"

namespace lutd::lutctl::load {

inline void AddFlags(CLI::App& command, Options& options) {
  const auto add = [&]<class T>(const char* flag, T& value, uint64_t most, const char* help) {
    command.add_option(flag, value, std::string(help) + " [" + std::to_string(value) + "]")
        ->type_name("N")
        ->check(CLI::Range(T{1}, static_cast<T>(most)).description(""));
  };
  add("--rows", options.rows, UINT32_MAX, "Of the random table");
  add("--row-bytes", options.row_bytes, kMaxRowBytes, "Likewise");
  add("--lookups", options.lookups, UINT32_MAX, "In each request");
  add("--clients", options.clients, 4096, "Threads, each with a connection of its own");

  const auto set_rate = [&options](double rate) {
    if (std::isnan(rate) || rate < 0.01 || rate > 1e9)
      throw CLI::ValidationError("--rate", "give 0.01 to 1e9");
    options.rate = rate;
  };
  command
      .add_option_function<double>(
          "--rate", set_rate, "Requests a second, on a fixed schedule [each after the last reply]")
      ->type_name("N");
  const auto set_duration = [&options](const std::string& text) {
    absl::Duration duration;
    if (!absl::ParseDuration(text, &duration) || duration < absl::Milliseconds(1) ||
        duration > absl::Hours(24)) {
      throw CLI::ValidationError("--duration", Quote(text) + " is not like 5s, from 1ms up to 24h");
    }
    options.duration = absl::ToChronoNanoseconds(duration);
  };
  command.add_option_function<std::string>("--duration", set_duration, "After a warm-up [5s]")
      ->type_name("DURATION");
}

}  // namespace lutd::lutctl::load
