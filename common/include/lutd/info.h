// What a daemon says about its tables and itself.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lutd/grid.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd {

// Where a table's rows are read from. The numbers are those of `lutd.v1.Placement`.
enum class Placement : uint8_t {
  kPerSm = 1,     // Each copy lies in the shared memory of one SM.
  kCluster,       // Each copy is spread over several SMs of a cluster.
  kDeviceMemory,  // No copy is on chip.
  kSplit,         // Each copy holds some of the rows. The others are read from device memory.
};

// "per-sm", "cluster", "device-memory" or "split".
std::string_view NameOf(Placement placement);

// The rows from `first` up to, but not including, `end`.
struct RowRange {
  uint64_t first = 0;
  uint64_t end = 0;

  bool empty() const { return first >= end; }
  bool operator==(const RowRange&) const = default;
};

struct Residency {
  Placement placement = Placement::kDeviceMemory;
  uint32_t copies = 0;  // The number of copies on chip.
  uint32_t sms_per_copy = 0;
  RowRange rows = {};  // The rows that each copy holds.

  bool operator==(const Residency&) const = default;
};

// Since the daemon started. It goes on through a table's versions, and ends with its deletion.
struct Usage {
  uint64_t lookups = 0;  // Indices and points, in requests that succeeded.
  std::optional<std::chrono::sys_time<std::chrono::milliseconds>> last_used = std::nullopt;

  bool operator==(const Usage&) const = default;
};

struct TableInfo {
  std::string name;
  TensorSpec spec;
  uint64_t generation = 0;  // The generation of its last change.
  uint32_t crc32 = 0;       // zlib's CRC-32 of its data.
  Residency residency;
  uint32_t grid_axes = 0;  // 0 if it has no grid.
  RowRange hot = {};
  Outside outside = Outside::kRaise;  // That of its grid.
  Usage usage = {};
  Schema schema = {};
};

struct Listing {
  std::string catalog_id;
  uint64_t generation = 0;
  std::vector<TableInfo> tables;  // Sorted by name.
};

// What made a version of a table. The numbers are those of `lutd.v1.Origin`.
enum class Origin : uint8_t { kPut = 1, kPatch, kRollback };

// "put", "patch" or "rollback".
std::string_view NameOf(Origin origin);

struct VersionInfo {
  uint64_t generation = 0;  // Of the transaction that made it.
  Origin origin = Origin::kPut;
  std::chrono::sys_time<std::chrono::milliseconds> commit_time = {};
  TensorSpec spec = {};
  uint32_t crc32 = 0;
  uint64_t end_generation = 0;  // Of the transaction that replaced or deleted it; 0 if none has.
  Schema schema = {};

  bool operator==(const VersionInfo&) const = default;
};

// How some tables differ from what a watcher was last told.
struct WatchEvent {
  std::string catalog_id;
  uint64_t generation = 0;           // Of the catalog that the watcher now knows.
  std::vector<TableInfo> changed;    // Changed or new, sorted by name.
  std::vector<std::string> deleted;  // Sorted.
};

// Totals since the daemon started. The kernel counts all but the launches itself.
struct Counters {
  uint64_t kernel_launches = 0;
  uint64_t on_chip_loads = 0;  // One for each table that one SM copies, whole or its share.
  // Indices and points looked up, by where the table was read.
  uint64_t lookups_per_sm = 0;
  uint64_t lookups_cluster = 0;
  uint64_t lookups_device_memory = 0;
  uint64_t lookups_split = 0;  // In jobs that read the chip and device memory side by side.

  bool operator==(const Counters&) const = default;
};

struct DaemonStatus {
  std::string backend;  // "cuda" or "host".
  std::string device;   // A description for people.
  std::string catalog_id;
  uint64_t generation = 0;
  uint64_t tables = 0;
  uint64_t table_bytes = 0;  // Counts uploads under way and replaced versions still readable.
  uint64_t max_table_bytes = 0;
  uint32_t sms = 0;  // The number that the kernel runs on.
  uint32_t cluster_size = 0;
  uint32_t on_chip_bytes_per_sm = 0;  // The capacity for tables.
  Counters counters;
  std::string store = {};  // "memory", "postgresql", or the absolute path of a folder.
};

}  // namespace lutd
