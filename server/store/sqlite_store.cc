#include "server/store/sqlite_store.h"

#include <utility>

#include "common/macros.h"
#include "server/store/data_folder.h"

namespace lutd::store {
namespace {

class SqliteStore final : public SqlStore {
 public:
  SqliteStore(DataFolder folder, const SqlOptions& options)
      : SqlStore(options), folder_(std::move(folder)) {}

 private:
  Database& db() override { return folder_.database; }
  absl::Status Begin(Access access) override {
    return folder_.database.Run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  }
  absl::Status Finish(uint64_t /*generation*/) override { return folder_.database.Run("COMMIT"); }

  DataFolder folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& folder,
                                                       const SqlOptions& options) {
  LUTD_ASSIGN_OR_RETURN(DataFolder opened, DataFolder::Open(folder));
  auto store = std::make_unique<SqliteStore>(std::move(opened), options);
  LUTD_RETURN_IF_ERROR(store->Start());
  return store;
}

}  // namespace lutd::store
