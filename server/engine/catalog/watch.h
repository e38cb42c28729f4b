// What one client knows of some tables, and what it has yet to be told.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "lutd/info.h"
#include "server/engine/catalog/catalog.h"

namespace lutd::engine {

// It holds no catalog and no queue, so a slow client costs no more than a quick one.
class Watch {
 public:
  using Names = std::set<std::string, std::less<>>;
  using Generations = std::map<std::string, uint64_t>;

  // No names means all tables. A known generation of 0 differs from every table's.
  Watch(Names names, Generations known) : names_(std::move(names)), known_(std::move(known)) {}

  WatchEvent CatchUp(const Catalog& catalog, const std::string& catalog_id) {
    WatchEvent event{catalog_id, catalog.generation, {}, {}};
    std::erase_if(known_, [&](const auto& table) {
      const bool is_gone = !catalog.tables.contains(table.first);
      if (is_gone && IsWatched(table.first)) event.deleted.push_back(table.first);
      return is_gone;
    });
    for (const auto& [name, table] : catalog.tables) {
      if (IsWatched(name) && std::exchange(known_[name], table.generation) != table.generation) {
        event.changed.push_back(table.Describe(name));
      }
    }
    return event;
  }

 private:
  bool IsWatched(const std::string& name) const { return names_.empty() || names_.contains(name); }

  Names names_;
  Generations known_;
};

}  // namespace lutd::engine
