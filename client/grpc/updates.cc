// The methods of Client that change tables.
#include <algorithm>

#include "client/grpc/call.h"
#include "client/lane/mappings.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

using UpdateWriter = grpc::ClientWriter<v1::UpdateRequest>;

void SetTarget(const auto& change, auto& message) {
  message.set_name(change.name);
  if (change.if_generation) message.set_if_generation(*change.if_generation);
}

// Each `Write` sends one change, and returns false if the daemon has ended the call.
bool Write(const PutChange& put, UpdateWriter& writer, const auto& on_sent) {
  std::span<const std::byte> rest = put.table.bytes;
  const auto next_chunk = [&rest] {
    const auto chunk = rest.first(std::min<size_t>(rest.size(), kChunkBytes));
    rest = rest.subspan(chunk.size());
    return chunk;
  };
  v1::UpdateRequest step;
  v1::PutTable& header = *step.mutable_put_table();
  SetTarget(put, header);
  header.set_crc32(Crc32(put.table.bytes));
  convert::ToProto({put.table.spec, next_chunk()}, *header.mutable_table());
  if (put.grid != Grid{}) convert::ToProto(put.grid, *header.mutable_grid());
  if (put.hot != RowRange{}) convert::ToProto(put.hot, *header.mutable_hot());
  while (writer.Write(step)) {
    on_sent((step.has_data() ? step.data() : step.put_table().table().data()).size());
    if (rest.empty()) return true;
    convert::Assign(*step.mutable_data(), next_chunk());
  }
  return false;
}

bool Write(const PatchChange& patch, UpdateWriter& writer, const auto& /*on_sent*/) {
  v1::UpdateRequest step;
  v1::PatchTable& message = *step.mutable_patch_table();
  SetTarget(patch, message);
  convert::ToProto(patch.indices, *message.mutable_indices());
  convert::ToProto(patch.rows, *message.mutable_rows());
  message.set_crc32(Crc32(patch.rows.bytes));
  return writer.Write(step);
}

bool Write(const RollbackChange& rollback, UpdateWriter& writer, const auto& /*on_sent*/) {
  v1::UpdateRequest step;
  SetTarget(rollback, *step.mutable_roll_back_table());
  step.mutable_roll_back_table()->set_generation(rollback.generation);
  return writer.Write(step);
}

bool Write(const DeleteChange& change, UpdateWriter& writer, const auto& /*on_sent*/) {
  v1::UpdateRequest step;
  SetTarget(change, *step.mutable_delete_table());
  return writer.Write(step);
}

}  // namespace

absl::StatusOr<Committed> Client::Update(const std::vector<TableChange>& changes) const {
  uint64_t total_bytes = 0;
  uint64_t patch_bytes = 0;
  for (const TableChange& change : changes) {
    LUTD_RETURN_IF_ERROR(std::visit([](const auto& any) { return CheckName(any.name); }, change));
    if (const auto* put = std::get_if<PutChange>(&change)) {
      LUTD_RETURN_IF_ERROR(lane::client::CheckOnHost(put->table.bytes));
      total_bytes += put->table.bytes.size();
    } else if (const auto* patch = std::get_if<PatchChange>(&change)) {
      LUTD_RETURN_IF_ERROR(lane::client::CheckOnHost(patch->indices.bytes));
      LUTD_RETURN_IF_ERROR(lane::client::CheckOnHost(patch->rows.bytes));
      LUTD_RETURN_IF_ERROR(
          AboutTable(patch->name, CheckPatch(patch->indices, patch->rows, patch_bytes)));
    }
  }
  const client::Call call(*connection_);
  uint64_t sent_bytes = 0;
  const auto on_sent = [&](uint64_t bytes) {
    call.ReportProgress(sent_bytes += bytes, total_bytes);
  };
  v1::UpdateResponse response;
  LUTD_RETURN_IF_ERROR(call.Once([&](auto& stub, auto& context) {
    const auto writer = stub.Update(&context, &response);
    const bool written = std::ranges::all_of(changes, [&](const TableChange& change) {
      return std::visit([&](const auto& any) { return Write(any, *writer, on_sent); }, change);
    });
    if (written) {
      v1::UpdateRequest commit;
      commit.mutable_commit();
      writer->WriteLast(commit, {});
    }
    return convert::FromGrpc(writer->Finish());
  }));
  call.OnReply(response.catalog_id(), response.generation());
  return Committed{response.catalog_id(), response.generation()};
}

absl::StatusOr<Committed> Client::Put(const std::string& name, const TensorView& table,
                                      const Grid& grid) const {
  return Update({PutChange{name, table, std::nullopt, grid}});
}

absl::StatusOr<Committed> Client::Delete(const std::string& name) const {
  return Update({DeleteChange{name}});
}

absl::StatusOr<Committed> Client::Patch(const std::string& name, const TensorView& indices,
                                        const TensorView& rows) const {
  return Update({PatchChange{name, indices, rows}});
}

absl::StatusOr<Committed> Client::Rollback(const std::string& name, uint64_t generation) const {
  return Update({RollbackChange{name, generation}});
}

}  // namespace lutd
