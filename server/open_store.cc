#include "server/open_store.h"

#include <spdlog/spdlog.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "server/store/memory_store.h"
#include "server/store/repair.h"
#include "server/store/sql_store.h"

namespace lutd::server {
namespace {

constexpr const char* kOtherPlaces =
    "; name another folder with --data-dir, or keep no tables with --in-memory";

std::string Variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if neither the flags nor the environment name one.
std::string FolderOf(const Flags& flags) {
  if (!flags.data_dir.empty()) return flags.data_dir;
  // systemd joins several folders with colons.
  const std::string of_service = Variable("STATE_DIRECTORY");
  if (!of_service.empty()) return of_service.substr(0, of_service.find(':'));
  // The XDG specification says to ignore a relative path.
  const std::filesystem::path of_user = Variable("XDG_STATE_HOME");
  if (of_user.is_absolute()) return of_user / "lutd";
  const std::filesystem::path home = Variable("HOME");
  return home.empty() ? home : home / ".local/state/lutd";
}

absl::StatusOr<std::unique_ptr<store::Store>> OpenAndRepair(const Flags& flags) {
  store::SqlOptions options = flags.store;
  options.on_migration = [name = NameOfStore(flags)] {
    spdlog::info("migrating {} from format 1 to format {}", name, store::kFormatVersion);
  };
  LUTD_ASSIGN_OR_RETURN(std::unique_ptr<store::Store> store,
                        flags.store_url.empty()
                            ? store::OpenSqliteStore(FolderOf(flags), options)
                            : store::OpenPostgresStore(flags.store_url, options));
  if (!options.recover) return store;
  LUTD_ASSIGN_OR_RETURN(const std::vector<store::Repair> repairs, store::RepairTables(*store));
  for (const auto& [name, generation, set_aside] : repairs) {
    spdlog::warn(
        "table {} was damaged, and {}; its versions of generation {} are set aside until it is "
        "purged",
        Quote(name),
        generation == 0 ? "is deleted" : absl::StrCat("is back at generation ", generation),
        absl::StrJoin(set_aside, ", "));
  }
  return store;
}

}  // namespace

absl::StatusOr<std::unique_ptr<store::Store>> OpenStore(const Flags& flags) {
  if (flags.in_memory) {
    const store::Retention usual;
    return store::MakeMemoryStore({flags.store.keep_versions.value_or(usual.versions),
                                   flags.store.keep_deleted.value_or(usual.deleted)});
  }
  const bool is_folder = flags.store_url.empty();
  if (is_folder && FolderOf(flags).empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "there is no folder for the tables: STATE_DIRECTORY, XDG_STATE_HOME and HOME name none",
        kOtherPlaces));
  }
  absl::StatusOr<std::unique_ptr<store::Store>> store = OpenAndRepair(flags);
  const absl::Status& status = store.status();
  if (status.ok()) return store;
  if (absl::IsInvalidArgument(status)) return Invalid("--store: ", status.message());
  const char* advice = absl::IsDataLoss(status) ? "; restore a backup" : "";
  if (is_folder && (absl::IsUnavailable(status) || absl::IsResourceExhausted(status)))
    advice = kOtherPlaces;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot use ", NameOfStore(flags), ": ", status.message(), advice));
}

std::string NameOfStore(const Flags& flags) {
  return flags.store_url.empty() ? Quote(FolderOf(flags)) : "the database of --store";
}

}  // namespace lutd::server
