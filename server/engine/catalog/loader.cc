#include "server/engine/catalog/loader.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/errors.h"
#include "common/macros.h"
#include "kernels/resolve/master.h"
#include "server/engine/caller.h"
#include "server/store/chunk_index.h"

namespace lutd::engine {
namespace {

absl::Status CheckHot(const TensorSpec& spec, RowRange hot) {
  if (hot.first <= hot.end && hot.end <= spec.shape[0]) return absl::OkStatus();
  return Invalid("the hot rows ", hot.first, ":", hot.end, " are not a range of its ",
                 spec.shape[0], " rows");
}

bool IsLaidOutAlike(const store::TableHeader& a, const store::TableHeader& b) {
  return a.spec == b.spec && a.schema == b.schema;
}

// Whether CopyBase copies the index too.
bool SharesIndex(const store::TableHeader& header, const store::Contents& contents) {
  return header.schema.has_keys() && contents.base &&
         IsLaidOutAlike(header, contents.base->header());
}

// Compares no data, so for a put it knows them only if the store has an index.
std::optional<store::Extents> KnownDifferences(const Table& old, const store::Contents& next) {
  if (!IsLaidOutAlike(old.version->header(), next.data->header())) return std::nullopt;
  if (next.base == old.version) return next.differences;
  if (!next.index || !old.index) return std::nullopt;
  return next.index->DifferencesFrom(*old.index, old.version->size_bytes());
}

}  // namespace

Table NextTable(const Catalog& catalog, const std::string& name, uint64_t generation,
                const store::Contents& contents) {
  Table next{AsVersion(contents.data), generation, contents.index};
  const auto entry = catalog.tables.find(name);
  if (!next.version || entry == catalog.tables.end()) return next;
  const Table& old = entry->second;
  if (const std::optional<store::Extents> differences = KnownDifferences(old, contents)) {
    ChangedChunks changes = old.changes ? *old.changes : ChangedChunks(old.version->size_bytes());
    changes.Add(old.tag(), generation, *differences);
    next.changes = std::make_shared<ChangedChunks>(std::move(changes));
  }
  return next;
}

// Drops replaced versions only if that could free enough, and waits for those that requests still
// read.
absl::StatusOr<std::shared_ptr<Version>> Loader::Reserve(const store::TableHeader& header) {
  LUTD_RETURN_IF_ERROR(resolve::CheckTable(header.spec, header.schema, header.grid));
  LUTD_RETURN_IF_ERROR(CheckHot(header.spec, header.hot));
  const auto deadline = std::chrono::steady_clock::now() + kMaxQueueTime;
  for (;;) {
    const bool worth_waiting = versions_.WillHaveFree(ChargedBytes(header));
    absl::StatusOr<std::shared_ptr<Version>> version = versions_.Reserve(header);
    if (!absl::IsResourceExhausted(version.status()) || !worth_waiting) return version;
    if (catalogs_.DropOldest() || store_.ShedOldest()) continue;
    if (std::chrono::steady_clock::now() > deadline) {
      return MakeError(ErrorReason::kBusy, version.status().message(),
                       "; replaced tables are still being read");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

absl::StatusOr<std::shared_ptr<Version>> Loader::CopyBase(const store::TableHeader& header,
                                                          const store::Contents& contents) {
  LUTD_ASSIGN_OR_RETURN(std::shared_ptr<Version> copy, Reserve(header));
  const std::shared_ptr<const Version> base = AsVersion(contents.base);
  if (SharesIndex(header, contents)) {
    LUTD_RETURN_IF_ERROR(copier_.Copy(base, copy, copy->indexed_bytes()));
  } else if (contents.differences.size_bytes() < copy->size_bytes()) {
    LUTD_RETURN_IF_ERROR(
        copier_.Copy(base, copy, std::min(base->size_bytes(), copy->size_bytes())));
  }
  return copy;
}

absl::Status Loader::FindRows(Patch& patch, const std::string& name, const Table& table) {
  Patch::Found& found = patch.found();
  if (!table.version->schema().has_keys() || found.generation == table.generation) {
    return absl::OkStatus();
  }
  LUTD_ASSIGN_OR_RETURN(found.rows, find_(name, patch.indices()));
  found.generation = table.generation;
  return absl::OkStatus();
}

absl::StatusOr<store::Contents> Loader::Apply(Patch& patch, const std::string& name,
                                              const Table& table) {
  const Version& base = *table.version;
  LUTD_RETURN_IF_ERROR(FindRows(patch, name, table));
  LUTD_RETURN_IF_ERROR(patch.FitTo(base.header()));
  store::Contents contents{nullptr, table.index, table.version, patch.ChunksIn(base.size_bytes())};
  LUTD_ASSIGN_OR_RETURN(const std::shared_ptr<Version> copy, CopyBase(base.header(), contents));
  uint32_t crc32 = base.crc32();
  LUTD_RETURN_IF_ERROR(
      base.ForEach(contents.differences, [&](uint64_t offset, std::span<std::byte> bytes) {
        const uint32_t before = Crc32(bytes);
        patch.Apply(offset, bytes);
        // A CRC is linear, so the whole one changes by that of the extent, moved to its place.
        crc32 = JoinCrc32(before ^ Crc32(bytes), crc32, base.size_bytes() - offset - bytes.size());
        return copy->Write(offset, bytes);
      }));
  copy->Seal(crc32);
  contents.data = copy;
  return contents;
}

absl::StatusOr<store::Contents> Loader::Load(const store::VersionKey& key, const Catalog& catalog) {
  LUTD_ASSIGN_OR_RETURN(store::Contents contents, store_.Open(key, catalog.ContentsOf(key.name)));
  if (AsVersion(contents.data)) return contents;
  const store::TableData& stored = *contents.data;
  LUTD_ASSIGN_OR_RETURN(const std::shared_ptr<Version> copy, CopyBase(stored.header(), contents));
  bool has_new_keys = !SharesIndex(stored.header(), contents);
  LUTD_RETURN_IF_ERROR(
      stored.ForEach(contents.differences, [&](uint64_t offset, std::span<std::byte> bytes) {
        if (!has_new_keys) {
          LUTD_ASSIGN_OR_RETURN(
              has_new_keys,
              resolve::ChangesKeys(copy->spec(), copy->schema(), offset, bytes,
                                   std::bind_front(&store::TableData::Read, contents.base)));
        }
        return copy->Write(offset, bytes);
      }));
  copy->Seal(stored.crc32());
  if (has_new_keys) LUTD_RETURN_IF_ERROR(copy->IndexKeys());
  contents.data = copy;
  return contents;
}

absl::Status Loader::CheckNoRestartWouldHelp(const store::Manifest& manifest) {
  const Snapshot catalog = catalogs_.current();
  uint64_t alone_bytes = 0;
  uint64_t together_bytes = 0;
  for (const auto& [name, table] : catalog->tables) {
    together_bytes += ChargedBytes(table.version->header());
  }
  for (const auto& [name, generation] : manifest.tables) {
    LUTD_ASSIGN_OR_RETURN(const store::Contents stored,
                          store_.Open({name, generation}, catalog->ContentsOf(name)));
    const uint64_t size_bytes = ChargedBytes(stored.data->header());
    alone_bytes += size_bytes;
    if (catalog->GenerationOf(name) != generation) together_bytes += size_bytes;
  }
  if (together_bytes <= versions_.max_bytes() || alone_bytes > versions_.max_bytes()) {
    return absl::OkStatus();
  }
  return absl::AbortedError(absl::StrCat("generation ", manifest.generation,
                                         " fits --max-table-bytes, but not beside generation ",
                                         catalog->generation));
}

}  // namespace lutd::engine
