// The output of `lutctl list` and `lutctl status`. The JSON is a stable interface; the text is not.
#pragma once

#include <string>

#include "lutd/info.h"

namespace lutd {

std::string ToText(const Listing& listing);
std::string ToJson(const Listing& listing);
std::string ToText(const DaemonStatus& status);
std::string ToJson(const DaemonStatus& status);

}  // namespace lutd
