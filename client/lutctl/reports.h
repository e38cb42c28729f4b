// What lutctl prints about a daemon and its tables. Only the JSON is a stable interface.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lutd/client.h"

namespace lutd::lutctl {

struct History {
  std::string catalog_id;
  std::vector<VersionInfo> versions;
};

inline bool IsKeysAlone(const TensorSpec& rows, const Schema& schema) {
  return schema.has_keys() && !schema.has_default && rows == EmptyRows(rows.shape.at(0)).spec;
}

// Formats a size such as "1.5 MiB".
std::string FormatSize(uint64_t bytes);

std::string ToText(const Listing& listing);
std::string ToJson(const Listing& listing);
std::string DeletedToText(const Listing& listing);
std::string ToText(const History& history);
std::string ToJson(const History& history);
std::string ToText(const TableSummary& table);  // One line.
// These two also describe a put, and with no tables, any other transaction.
std::string ToText(const Transfer& transfer);
std::string ToJson(const Transfer& transfer);
std::string ToText(const WatchEvent& event);
std::string ToJson(const WatchEvent& event);  // On one line.
std::string ToText(const DaemonStatus& status);
std::string ToJson(const DaemonStatus& status);

}  // namespace lutd::lutctl
