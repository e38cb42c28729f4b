// The tables as of one generation.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/checks.h"
#include "lutd/info.h"
#include "server/engine/catalog/activity.h"
#include "server/engine/catalog/changed_chunks.h"
#include "server/engine/catalog/version.h"

namespace lutd::engine {

struct Table {
  std::shared_ptr<const Version> version;
  uint64_t generation = 0;                                   // Of its last change.
  std::shared_ptr<const store::ChunkIndex> index = nullptr;  // Where the store has the version.
  std::shared_ptr<Activity> activity = nullptr;              // Set as it enters a catalog.
  std::shared_ptr<const ChangedChunks> changes = nullptr;    // Null if none are known.

  VersionTag tag() const { return {generation, version->crc32()}; }

  // Nothing if they are not known, or are most of the table.
  std::optional<store::Extents> DifferencesFrom(VersionTag held) const {
    if (held == tag()) return store::Extents{};
    std::optional<store::Extents> differences = changes ? changes->Since(held) : std::nullopt;
    if (differences && differences->size_bytes() > version->size_bytes() / 2) return std::nullopt;
    return differences;
  }

  TableInfo Describe(std::string name) const {
    Residency residency = version->residency();
    residency.rows.end = std::min(residency.rows.end, version->spec().shape[0]);  // No default row.
    return {std::move(name),   version->spec(),
            generation,        version->crc32(),
            residency,         static_cast<uint32_t>(version->grid().axes.size()),
            version->hot(),    version->grid().outside,
            activity->usage(), version->schema()};
  }
};

struct Catalog {
  absl::StatusOr<const Table*> Find(std::string_view name) const {
    if (const auto table = tables.find(name); table != tables.end()) return &table->second;
    return NoSuchTable(name);
  }

  // What a store needs to tell how another version differs. Empty if the table is absent.
  store::Contents ContentsOf(std::string_view name) const {
    const auto table = tables.find(name);
    if (table == tables.end()) return {};
    return {table->second.version, table->second.index};
  }

  // 0 if it is absent.
  uint64_t GenerationOf(std::string_view name) const {
    const auto table = tables.find(name);
    return table == tables.end() ? 0 : table->second.generation;
  }

  uint64_t generation = 0;
  std::map<std::string, Table, std::less<>> tables;
};

// The tables that differ from one catalog to the next. One that has no version is deleted.
using CatalogEdits = std::map<std::string, Table>;

// A published catalog never changes, and holding it keeps its tables alive.
using Snapshot = std::shared_ptr<const Catalog>;

}  // namespace lutd::engine
