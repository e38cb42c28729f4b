// What lutctl prints about a daemon and its tables. Only the JSON is a stable interface.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lutd/info.h"

namespace lutd::lutctl {

// Formats a size such as "1.5 MiB".
std::string FormatSize(uint64_t bytes);

std::string ToText(const Listing& listing);
std::string ToJson(const Listing& listing);
std::string ToText(const std::vector<VersionInfo>& versions);
std::string ToJson(const std::vector<VersionInfo>& versions);
std::string ToText(const WatchEvent& event);
std::string ToJson(const WatchEvent& event);  // On one line.
std::string ToText(const DaemonStatus& status);
std::string ToJson(const DaemonStatus& status);

}  // namespace lutd::lutctl
