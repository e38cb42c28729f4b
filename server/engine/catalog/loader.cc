#include "server/engine/catalog/loader.h"

#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "server/engine/caller.h"
#include "server/engine/catalog/packed_grid.h"

namespace lutd::engine {
namespace {

absl::Status CheckHot(const TensorSpec& spec, RowRange hot) {
  if (hot.first <= hot.end && hot.end <= spec.shape[0]) return absl::OkStatus();
  return Invalid("the hot rows ", hot.first, ":", hot.end, " are not a range of its ",
                 spec.shape[0], " rows");
}

}  // namespace

// Drops replaced versions only if that could free enough, and waits for those that requests still
// read.
absl::StatusOr<std::shared_ptr<Version>> Loader::Reserve(const store::TableHeader& header) {
  LUTD_RETURN_IF_ERROR(CheckTableSpec(header.spec));
  LUTD_RETURN_IF_ERROR(CheckGrid(header.spec, header.grid));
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

absl::StatusOr<std::shared_ptr<Version>> Loader::Copy(const store::TableData& source,
                                                      const Patch* patch) {
  LUTD_ASSIGN_OR_RETURN(std::shared_ptr<Version> copy, Reserve(source.header()));
  LUTD_RETURN_IF_ERROR(source.ForEachChunk([&](uint64_t offset, std::span<std::byte> bytes) {
    if (patch != nullptr) patch->Apply(offset, bytes);
    return copy->Append(bytes);
  }));
  return copy;
}

absl::StatusOr<std::shared_ptr<const Version>> Loader::Load(const store::VersionKey& key) {
  LUTD_ASSIGN_OR_RETURN(const store::StoredVersion stored, store_.Open(key));
  if (auto version = std::dynamic_pointer_cast<const Version>(stored.data)) return version;
  return Copy(*stored.data);
}

absl::Status Loader::CheckNoRestartWouldHelp(const store::Manifest& manifest) {
  const Snapshot catalog = catalogs_.current();
  uint64_t alone_bytes = 0;
  uint64_t together_bytes = 0;
  for (const auto& [name, table] : catalog->tables) {
    together_bytes += ChargedBytes(table.version->header());
  }
  for (const auto& [name, generations] : manifest.tables) {
    LUTD_ASSIGN_OR_RETURN(const store::StoredVersion stored,
                          store_.Open({name, generations.back()}));
    const uint64_t size_bytes = ChargedBytes(stored.data->header());
    alone_bytes += size_bytes;
    if (catalog->GenerationOf(name) != generations.back()) together_bytes += size_bytes;
  }
  if (together_bytes <= versions_.max_bytes() || alone_bytes > versions_.max_bytes()) {
    return absl::OkStatus();
  }
  return absl::AbortedError(absl::StrCat("generation ", manifest.generation,
                                         " fits --max-table-bytes, but not beside generation ",
                                         catalog->generation));
}

}  // namespace lutd::engine
