// The methods of Client that change tables.
#include <algorithm>
#include <deque>
#include <string>

#include "client/grpc/call.h"
#include "client/lane/mappings.h"
#include "client/table_parts.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

// What a transaction's changes are written to.
struct Upload {
  client::SendStep send;
  const client::Call& call;
  std::deque<client::TableParts>& puts;  // One for each put that is yet to be written.
  uint64_t total_bytes;
  uint64_t sent_bytes = 0;
};

const std::string& ChangedTable(const TableChange& change) {
  return std::visit([](const auto& any) -> const std::string& { return any.name; }, change);
}

absl::Status CheckReadable(const TensorView& tensor) {
  LUTD_RETURN_IF_ERROR(lane::client::CheckOnHost(tensor.bytes));
  return lane::client::CheckNoLateWrite(tensor.bytes);
}

absl::StatusOr<client::TableParts> PartsOf(const PutChange& put) {
  const PutOptions& options = put.options;
  LUTD_RETURN_IF_ERROR(CheckReadable(put.table));
  if (options.keys) LUTD_RETURN_IF_ERROR(CheckReadable(*options.keys));
  if (options.default_row) LUTD_RETURN_IF_ERROR(CheckReadable(*options.default_row));
  absl::StatusOr<client::TableParts> parts = client::TableParts::Of(put.table, options);
  if (!parts.ok()) return AboutTable(put.name, parts.status());
  return parts;
}

void SetTarget(const auto& change, const Upload& upload, auto& message) {
  message.set_name(change.name);
  if (!change.if_generation) return;
  message.set_if_generation(*change.if_generation);
  if (!change.if_catalog_id.empty()) {
    message.set_if_catalog_id(change.if_catalog_id);
  } else if (*change.if_generation != 0) {
    message.set_if_catalog_id(upload.call.seen().CatalogOf(change.name, *change.if_generation));
  }
}

// Each `Write` sends one change.
absl::Status Write(const PutChange& put, Upload& upload) {
  const client::TableParts table = std::move(upload.puts.front());
  upload.puts.pop_front();
  uint32_t crc32 = 0;
  for (const Bytes part : table.data()) crc32 = Crc32(part, crc32);
  Rope later = table.data();
  Bytes rest;  // Of the present part.
  const auto next_chunk = [&] {
    for (; rest.empty() && !later.empty(); later = later.subspan(1)) rest = later.front();
    const auto chunk = rest.first(std::min<size_t>(rest.size(), kChunkBytes));
    rest = rest.subspan(chunk.size());
    return chunk;
  };
  v1::UpdateRequest step;
  v1::PutTable& header = *step.mutable_put_table();
  SetTarget(put, upload, header);
  header.set_drop_grid(put.drop_grid);
  header.set_drop_keys(put.options.drop_keys);
  header.set_crc32(crc32);
  convert::SetSchema(table.schema(), header);
  convert::ToProto({table.spec(), next_chunk()}, *header.mutable_table());
  if (put.grid != Grid{}) convert::ToProto(put.grid, *header.mutable_grid());
  if (put.hot != RowRange{}) convert::ToProto(put.hot, *header.mutable_hot());
  for (;;) {
    LUTD_RETURN_IF_ERROR(upload.send(step));
    upload.sent_bytes += (step.has_data() ? step.data() : step.put_table().table().data()).size();
    upload.call.ReportProgress(upload.sent_bytes, upload.total_bytes);
    if (rest.empty() && LengthOf(later) == 0) return absl::OkStatus();
    convert::Assign(*step.mutable_data(), next_chunk());
  }
}

absl::Status Write(const PatchChange& patch, const Upload& upload) {
  v1::UpdateRequest step;
  v1::PatchTable& message = *step.mutable_patch_table();
  SetTarget(patch, upload, message);
  convert::ToProto(patch.indices, *message.mutable_indices());
  convert::ToProto(patch.rows, *message.mutable_rows());
  message.set_crc32(Crc32(patch.rows.bytes));
  return upload.send(step);
}

absl::Status Write(const RollbackChange& rollback, const Upload& upload) {
  v1::UpdateRequest step;
  SetTarget(rollback, upload, *step.mutable_roll_back_table());
  step.mutable_roll_back_table()->set_generation(rollback.generation);
  return upload.send(step);
}

absl::Status Write(const DeleteChange& change, const Upload& upload) {
  v1::UpdateRequest step;
  SetTarget(change, upload, *step.mutable_delete_table());
  step.mutable_delete_table()->set_purge(change.purge);
  return upload.send(step);
}

}  // namespace

absl::StatusOr<Committed> client::Transact(const Call& call,
                                           absl::FunctionRef<absl::Status(SendStep)> send_steps) {
  v1::UpdateResponse response;
  LUTD_RETURN_IF_ERROR(call.Once([&](auto& stub, auto& context) -> absl::Status {
    const auto writer = stub.Update(&context, &response);
    bool has_ended = false;
    absl::Status sent = send_steps([&](const v1::UpdateRequest& step) {
      has_ended = !writer->Write(step);
      return has_ended ? absl::CancelledError() : absl::OkStatus();
    });
    if (sent.ok()) {
      v1::UpdateRequest commit;
      commit.mutable_commit();
      writer->WriteLast(commit, {});
    } else if (!has_ended) {
      context.TryCancel();
      writer->Finish();
      return sent;
    }
    return convert::FromGrpc(writer->Finish());
  }));
  call.OnReply(response.catalog_id(), response.generation());
  return Committed{response.catalog_id(), response.generation()};
}

absl::StatusOr<Committed> Client::Update(const std::vector<TableChange>& changes) const {
  const client::Call call(impl_->connection());
  std::deque<client::TableParts> puts;
  uint64_t total_bytes = 0;
  uint64_t patch_bytes = 0;
  for (const TableChange& change : changes) {
    LUTD_RETURN_IF_ERROR(CheckName(ChangedTable(change)));
    if (const auto* put = std::get_if<PutChange>(&change)) {
      LUTD_ASSIGN_OR_RETURN(client::TableParts parts, PartsOf(*put));
      total_bytes += LengthOf(parts.data());
      puts.push_back(std::move(parts));
    } else if (const auto* patch = std::get_if<PatchChange>(&change)) {
      LUTD_RETURN_IF_ERROR(CheckReadable(patch->indices));
      LUTD_RETURN_IF_ERROR(CheckReadable(patch->rows));
      LUTD_RETURN_IF_ERROR(
          AboutTable(patch->name, CheckPatch(patch->indices, patch->rows, patch_bytes)));
    }
  }
  absl::StatusOr<Committed> committed = Transact(call, [&](client::SendStep send) {
    Upload upload{send, call, puts, total_bytes};
    for (const TableChange& change : changes) {
      LUTD_RETURN_IF_ERROR(std::visit([&](const auto& any) { return Write(any, upload); }, change));
    }
    return absl::OkStatus();
  });
  for (const TableChange& change : changes) {
    const std::string& name = ChangedTable(change);
    if (committed.ok()) call.seen().OnChange(name, committed->catalog_id, committed->generation);
    if (absl::IsAborted(committed.status())) call.seen().OnRefusal(name);
  }
  return committed;
}

absl::StatusOr<Committed> Client::Put(const std::string& name, const TensorView& table,
                                      const Grid& grid, const PutOptions& options) const {
  return Update({PutChange{.name = name, .table = table, .grid = grid, .options = options}});
}

absl::StatusOr<Committed> Client::Delete(const std::string& name, bool purge) const {
  return Update({DeleteChange{.name = name, .purge = purge}});
}

absl::StatusOr<Committed> Client::Patch(const std::string& name, const TensorView& indices,
                                        const TensorView& rows) const {
  return Update({PatchChange{name, indices, rows}});
}

absl::StatusOr<Committed> Client::Rollback(const std::string& name, uint64_t generation) const {
  return Update({RollbackChange{name, generation}});
}

}  // namespace lutd
