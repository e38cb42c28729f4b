// Client::Export and Client::Import, which stream tables between a daemon and a file.
#include <algorithm>
#include <fstream>
#include <functional>
#include <set>
#include <utility>

#include "client/formats/export_file.h"
#include "client/formats/file_io.h"
#include "client/grpc/call.h"
#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

// How often an export starts, if its tables change before it has read them.
constexpr int kMaxExportAttempts = 4;

absl::StatusOr<TableSummary> DescribePut(const v1::PutTable& put) {
  LUTD_ASSIGN_OR_RETURN(TensorView table, convert::FromProto(put.table()));
  LUTD_ASSIGN_OR_RETURN(Grid grid, convert::FromProto(put.grid()));
  LUTD_ASSIGN_OR_RETURN(const Schema schema, convert::FromProto(put.schema()));
  return TableSummary{put.name(),      std::move(table.spec),
                      std::move(grid), convert::FromProto(put.hot()),
                      std::nullopt,    schema};
}

const TableInfo* FindListed(const Listing& listing, const std::string& name) {
  const auto table = std::ranges::lower_bound(listing.tables, name, {}, &TableInfo::name);
  return table != listing.tables.end() && table->name == name ? &*table : nullptr;
}

// Lists the tables of those names, or with none, all.
absl::StatusOr<Listing> ListNamed(const client::Call& call, const std::set<std::string>& names) {
  LUTD_ASSIGN_OR_RETURN(Listing listing, ListTables(call));
  if (names.empty()) return listing;
  for (const std::string& name : names) {
    if (FindListed(listing, name) == nullptr) return NoSuchTable(name);
  }
  std::erase_if(listing.tables,
                [&](const TableInfo& table) { return !names.contains(table.name); });
  return listing;
}

// One attempt to write the listed tables. It is ABORTED if one of them can no longer be read.
class Exporter {
 public:
  Exporter(const client::Call& call, const Listing& listing, std::ostream& file)
      : call_(call), listing_(listing), writer_(file) {
    for (const TableInfo& table : listing.tables) {
      total_bytes_ += DataBytes(table.spec, table.schema);
    }
  }

  absl::Status Run(std::vector<TableSummary>& written) {
    for (const TableInfo& table : listing_.tables) {
      const size_t before = written.size();
      const auto copy = [&](const v1::ReadTableResponse& piece) -> absl::Status {
        if (piece.has_info()) {
          if (written.size() != before) return absl::AbortedError("the daemon was out of reach");
          LUTD_ASSIGN_OR_RETURN(written.emplace_back(), WritePut(table, piece));
        }
        return WriteData(piece.data());
      };
      absl::Status status =
          ReadTable(call_, table.name, {.at_generation = listing_.generation}, copy);
      // A replaced generation soon expires, but a table that has not changed is as good in a later.
      if (absl::IsFailedPrecondition(status) && written.size() == before) {
        status = ReadTable(call_, table.name, {.min_generation = listing_.generation}, copy);
      }
      // A purge also takes a table out of the generation that listed it.
      if (absl::IsNotFound(status)) return Changed(table);
      LUTD_RETURN_IF_ERROR(status);
    }
    v1::UpdateRequest end;
    end.mutable_commit();
    return writer_.Write(end);
  }

 private:
  static absl::Status Changed(const TableInfo& table) {
    return AboutTable(table.name, absl::AbortedError("it changed before the export reached it"));
  }

  absl::StatusOr<TableSummary> WritePut(const TableInfo& table,
                                        const v1::ReadTableResponse& first) {
    const v1::TableInfo& info = first.info();
    if (first.catalog_id() != listing_.catalog_id || info.generation() != table.generation) {
      return Changed(table);
    }
    v1::UpdateRequest step;
    v1::PutTable& put = *step.mutable_put_table();
    put.set_name(table.name);
    *put.mutable_table() = info.table();
    put.set_crc32(info.crc32());
    *put.mutable_grid() = first.grid();
    put.mutable_grid()->set_outside(static_cast<v1::Outside>(table.outside));
    if (info.has_hot()) *put.mutable_hot() = info.hot();
    if (info.has_schema()) *put.mutable_schema() = info.schema();
    LUTD_RETURN_IF_ERROR(writer_.Write(step));
    return DescribePut(put);
  }

  absl::Status WriteData(const std::string& data) {
    v1::UpdateRequest step;
    step.set_data(data);
    call_.ReportProgress(done_bytes_ += data.size(), total_bytes_);
    return writer_.Write(step);
  }

  const client::Call& call_;
  const Listing& listing_;
  formats::ExportWriter writer_;
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Transfer> Client::Export(const std::filesystem::path& path,
                                        const std::vector<std::string>& names) const {
  const client::Call call(impl_->connection());
  // What has gone into a pipe cannot be taken back.
  const int attempts = formats::IsSpecialFile(path) ? 1 : kMaxExportAttempts;
  for (int attempt = 1;; ++attempt) {
    LUTD_ASSIGN_OR_RETURN(Listing listing, ListNamed(call, {names.begin(), names.end()}));
    // The tables that changed last are the likeliest to change again, so they now go first.
    if (attempt > 1)
      std::ranges::stable_sort(listing.tables, std::greater(), &TableInfo::generation);
    Transfer exported{listing.catalog_id, listing.generation, {}};
    const absl::Status status = formats::TryWriteFile(path, [&](std::ostream& file) {
      return Exporter(call, listing, file).Run(exported.tables);
    });
    if (status.ok()) return exported;
    if (!absl::IsAborted(status) || attempt == attempts) return formats::AboutFile(path, status);
  }
}

absl::StatusOr<Transfer> Client::Import(const std::filesystem::path& path,
                                        const ImportOptions& options) const {
  std::ifstream file(path, std::ios::binary);
  if (!file) return formats::AboutFile(path, formats::LastSystemError());
  const client::Call call(impl_->connection());
  const uint64_t file_bytes = formats::IsSpecialFile(path) ? 0 : formats::SizeOfFile(path);
  formats::ExportReader reader(file);
  v1::UpdateRequest step;
  const auto advance = [&]() -> absl::Status {
    absl::StatusOr<v1::UpdateRequest> next = reader.Next();
    if (!next.ok()) return formats::AboutFile(path, next.status());
    step = *std::move(next);
    call.ReportProgress(reader.read_bytes(), std::max(file_bytes, reader.read_bytes()));
    return absl::OkStatus();
  };
  LUTD_RETURN_IF_ERROR(advance());
  LUTD_ASSIGN_OR_RETURN(const Listing before, ListTables(call));
  // The daemon takes no empty transaction.
  if (step.has_commit() && options.names.empty()) {
    return Transfer{before.catalog_id, before.generation, {}};
  }

  std::vector<TableSummary> tables;
  const auto send_steps = [&](client::SendStep send) -> absl::Status {
    std::set<std::string> missing(options.names.begin(), options.names.end());
    for (bool is_wanted = false; !step.has_commit();) {
      if (step.has_put_table()) {
        is_wanted = options.names.empty() || missing.erase(step.put_table().name()) != 0;
      }
      if (step.has_put_table() && is_wanted) {
        LUTD_ASSIGN_OR_RETURN(TableSummary table, DescribePut(step.put_table()));
        if (const TableInfo* const old = FindListed(before, table.name)) {
          table.replaced = old->spec;
          table.replaced_schema = old->schema;
        }
        step.mutable_put_table()->set_drop_grid(options.drop_grid && table.grid.axes.empty());
        step.mutable_put_table()->set_drop_keys(options.drop_keys && !table.schema.has_keys());
        tables.push_back(std::move(table));
      }
      if (is_wanted) LUTD_RETURN_IF_ERROR(send(step));
      LUTD_RETURN_IF_ERROR(advance());
    }
    return missing.empty() ? absl::OkStatus()
                           : formats::AboutFile(path, NoSuchTable(*missing.begin()));
  };
  LUTD_ASSIGN_OR_RETURN(Committed committed, Transact(call, send_steps));
  for (const TableSummary& table : tables) {
    call.seen().OnChange(table.name, committed.catalog_id, committed.generation);
  }
  return Transfer{std::move(committed.catalog_id), committed.generation, std::move(tables)};
}

}  // namespace lutd
