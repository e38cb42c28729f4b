// The output of `lutctl list` and `lutctl status`. The JSON is a stable interface; the text is not.
#pragma once

#include <cstdint>
#include <string>

#include "lutd/info.h"

namespace lutd {

// "1.5 MiB"
std::string FormatSize(uint64_t bytes);

std::string ToText(const Listing& listing);
std::string ToJson(const Listing& listing);
std::string ToText(const DaemonStatus& status);
std::string ToJson(const DaemonStatus& status);

}  // namespace lutd
