// The methods of Client that read. Those that change tables are in updates.cc.
#include "lutd/client.h"

#include <algorithm>
#include <utility>

#include "client/grpc/call.h"
#include "client/table_parts.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "common/schemas.h"
#include "common/tensors.h"
#include "common/threads.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

using client::Call;
using client::SeenGenerations;

absl::StatusOr<Tensor> LookUpOne(const client::Connection& connection,
                                 const LookupRequest& lookup) {
  LUTD_ASSIGN_OR_RETURN(LookupResults results, RunLookups(Call(connection), {&lookup, 1}, {}));
  return std::move(results.tensors[0]);
}

absl::StatusOr<LookupResults> LookUpAll(const Call& call, std::span<const LookupRequest> lookups,
                                        const Consistency& consistency, const TensorSpan* out) {
  absl::StatusOr<LookupResults> results = RunLookups(call, lookups, consistency, out);
  if (results.ok()) {
    call.seen().OnRead(SeenGenerations::kAnyTable, results->catalog_id, results->generation);
  }
  return results;
}

// Records the generations of a catalog and of some of its tables.
void AddSeen(const Call& call, const std::string& catalog_id, uint64_t generation,
             std::span<const TableInfo> tables) {
  call.seen().OnRead(SeenGenerations::kAnyTable, catalog_id, generation);
  for (const TableInfo& table : tables)
    call.seen().OnRead(table.name, catalog_id, table.generation);
}

// Records the event in the request that would resume the watch. Returns whether anything changed.
bool RecordEvent(const WatchEvent& event, v1::WatchTablesRequest& request) {
  const bool is_new_catalog = event.catalog_id != request.catalog_id();
  request.set_catalog_id(event.catalog_id);
  for (const TableInfo& table : event.changed)
    (*request.mutable_known())[table.name] = table.generation;
  for (const std::string& name : event.deleted) request.mutable_known()->erase(name);
  return is_new_catalog || !event.changed.empty() || !event.deleted.empty();
}

// Gives the table's tensors their specs, and the capacity for their bytes.
absl::Status ReserveParts(StoredTable& table) {
  const TensorSpec& spec = table.info.spec;
  const Schema& schema = table.info.schema;
  LUTD_RETURN_IF_ERROR(CheckTableSpec(spec));
  LUTD_RETURN_IF_ERROR(CheckSchema(spec, schema));
  LUTD_ASSIGN_OR_RETURN(table.tensor, ReserveTensor(spec));
  if (schema.has_default) {
    LUTD_ASSIGN_OR_RETURN(table.default_row, ReserveTensor(client::OneRowOf(spec)));
  }
  if (schema.key_dtype) {
    LUTD_ASSIGN_OR_RETURN(table.keys, ReserveTensor({*schema.key_dtype, {spec.shape[0]}}));
  }
  return absl::OkStatus();
}

// Moves as many bytes to the part as it still lacks.
void Fill(Tensor& part, Bytes& bytes) {
  const Bytes taken =
      bytes.first(std::min(bytes.size(), part.spec.size_bytes() - part.bytes.size()));
  part.bytes.insert(part.bytes.end(), taken.begin(), taken.end());
  bytes = bytes.subspan(taken.size());
}

}  // namespace

PutOptions StoredTable::options() const {
  PutOptions options{.packed = info.schema.quantization};
  if (keys) options.keys = keys->view();
  if (default_row) options.default_row = default_row->view();
  return options;
}

absl::StatusOr<Listing> client::ListTables(const Call& call, bool deleted) {
  v1::ListTablesRequest request;
  request.set_deleted(deleted);
  v1::ListTablesResponse response;
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    const client::MinGeneration minimum = call.min_generation();
    LUTD_RETURN_IF_ERROR(convert::FromGrpc(stub.ListTables(&context, request, &response)));
    return minimum.Check(response.catalog_id(), response.generation());
  }));
  call.OnReply(response.catalog_id(), response.generation());
  Listing listing{response.catalog_id(), response.generation(), {}};
  for (const v1::TableInfo& table : response.tables()) {
    LUTD_ASSIGN_OR_RETURN(listing.tables.emplace_back(), convert::FromProto(table));
  }
  return listing;
}

absl::Status client::ReadTable(
    const Call& call, const std::string& name, const Consistency& consistency,
    absl::FunctionRef<absl::Status(const v1::ReadTableResponse&)> on_piece) {
  LUTD_RETURN_IF_ERROR(CheckName(name));
  v1::ReadTableRequest request;
  request.set_name(name);
  return call.WithRetries([&](auto& stub, auto& context) -> absl::Status {
    convert::SetConsistency(call.min_generation().ApplyTo(consistency), request);
    const auto reader = stub.ReadTable(&context, request);
    absl::StatusOr<TableInfo> info;
    uint64_t size_bytes = 0;
    uint32_t crc32 = 0;
    for (v1::ReadTableResponse piece; reader->Read(&piece);) {
      if (!info.ok()) {
        info = convert::FromProto(piece.info());
        call.OnReply(piece.catalog_id(), piece.generation());
      }
      if (absl::Status status = info.ok() ? on_piece(piece) : info.status(); !status.ok()) {
        context.TryCancel();
        reader->Finish();
        return status;
      }
      size_bytes += piece.data().size();
      crc32 = Crc32(convert::BytesOf(piece.data()), crc32);
    }
    LUTD_RETURN_IF_ERROR(convert::FromGrpc(reader->Finish()));
    if (info.ok() && size_bytes == DataBytes(info->spec, info->schema) && crc32 == info->crc32) {
      return absl::OkStatus();
    }
    return AboutTable(
        name, absl::DataLossError("the data that arrived does not match its size and CRC-32"));
  });
}

Client::Client(const std::string& address, const ClientOptions& options)
    : impl_(std::make_shared<Impl>(address, options)) {}

absl::StatusOr<LookupResults> Client::Lookup(const std::vector<LookupRequest>& lookups,
                                             const Consistency& consistency) const {
  return LookUpAll(Call(impl_->connection()), lookups, consistency, nullptr);
}

absl::StatusOr<Tensor> Client::Gather(const std::string& table, const TensorView& indices,
                                      GatherMode mode) const {
  return LookUpOne(impl_->connection(), GatherRequest{table, indices, mode});
}

absl::StatusOr<Tensor> Client::Pool(const PoolRequest& pool) const {
  return LookUpOne(impl_->connection(), pool);
}

absl::StatusOr<Tensor> Client::Interp(const InterpRequest& interp) const {
  return LookUpOne(impl_->connection(), interp);
}

absl::StatusOr<Tensor> Client::Find(const std::string& table, const TensorView& keys,
                                    bool presence) const {
  return LookUpOne(impl_->connection(), FindRequest{table, keys, presence});
}

absl::StatusOr<LookupResults> Client::LookupInto(const LookupRequest& lookup, const TensorSpan& out,
                                                 const Consistency& consistency) const {
  return LookUpAll(Call(impl_->connection()), {&lookup, 1}, consistency, &out);
}

absl::StatusOr<Buffer> Client::Empty(const TensorSpec& spec, Location location) const {
  absl::StatusOr<lane::client::Mapping> shared =
      Call(impl_->connection()).Allocate(spec.size_bytes(), location);
  if (shared.ok()) return Buffer(spec, *std::move(shared), /*is_shared=*/true);
  if (!absl::IsUnimplemented(shared.status())) return shared.status();
  if (location == Location::kDevice) {
    return absl::FailedPreconditionError(
        absl::StrCat("GPU memory needs a lane, and ", shared.status().message()));
  }
  LUTD_ASSIGN_OR_RETURN(Tensor reserved, ReserveTensor(spec));
  const auto own = std::make_shared<std::vector<std::byte>>(std::move(reserved.bytes));
  own->resize(spec.size_bytes());
  return Buffer(spec, {own, own->data()}, /*is_shared=*/false);
}

absl::StatusOr<StoredTable> Client::Get(const std::string& name,
                                        const Consistency& consistency) const {
  const Call call(impl_->connection());
  StoredTable stored;
  uint64_t done_bytes = 0;
  const auto append = [&](const v1::ReadTableResponse& piece) -> absl::Status {
    if (piece.has_info()) {
      stored = {piece.catalog_id(), piece.generation(), {}, {}, {}};
      LUTD_ASSIGN_OR_RETURN(stored.info, convert::FromProto(piece.info()));
      LUTD_ASSIGN_OR_RETURN(stored.grid, convert::FromProto(piece.grid()));
      LUTD_RETURN_IF_ERROR(ReserveParts(stored));
      done_bytes = 0;
    }
    Bytes bytes = convert::BytesOf(piece.data());
    done_bytes += bytes.size();
    Fill(stored.tensor, bytes);
    if (stored.default_row) Fill(*stored.default_row, bytes);
    if (stored.keys) Fill(*stored.keys, bytes);
    call.ReportProgress(done_bytes, DataBytes(stored.info.spec, stored.info.schema));
    return absl::OkStatus();
  };
  LUTD_RETURN_IF_ERROR(ReadTable(
      call, name, consistency, [&](const auto& piece) { return AboutTable(name, append(piece)); }));
  AddSeen(call, stored.catalog_id, stored.generation, {&stored.info, 1});
  return stored;
}

absl::StatusOr<std::vector<VersionInfo>> Client::History(const std::string& name,
                                                         std::string* catalog_id) const {
  LUTD_RETURN_IF_ERROR(CheckName(name));
  v1::GetHistoryRequest request;
  request.set_name(name);
  v1::GetHistoryResponse response;
  const Call call(impl_->connection());
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    return convert::FromGrpc(stub.GetHistory(&context, request, &response));
  }));
  std::vector<VersionInfo> versions;
  for (const v1::VersionInfo& version : response.versions()) {
    LUTD_ASSIGN_OR_RETURN(versions.emplace_back(), convert::FromProto(version));
    call.seen().OnRead(name, response.catalog_id(), version.generation());
  }
  if (catalog_id != nullptr) *catalog_id = response.catalog_id();
  return versions;
}

absl::Status Client::Watch(const std::vector<std::string>& names,
                           const std::function<bool(const WatchEvent&)>& on_event,
                           const std::stop_token& stop) const {
  v1::WatchTablesRequest request;
  for (const std::string& name : names) {
    LUTD_RETURN_IF_ERROR(CheckName(name));
    request.add_names(name);
  }
  const Call call(impl_->connection(), /*has_timeout=*/false);
  client::Backoff backoff;
  const auto follow = [&](v1::LutService::Stub& stub, grpc::ClientContext& context) {
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const client::MinGeneration minimum = call.min_generation();
    const auto reader = stub.WatchTables(&context, request);
    for (v1::WatchTablesResponse response; reader->Read(&response); backoff = {}) {
      const absl::Status lag = minimum.Check(response.catalog_id(), response.generation());
      const absl::StatusOr<WatchEvent> event = lag.ok() ? convert::FromProto(response) : lag;
      call.OnReply(response.catalog_id(), response.generation());
      if (event.ok()) AddSeen(call, event->catalog_id, event->generation, event->changed);
      if (event.ok() && (!RecordEvent(*event, request) || on_event(*event))) continue;
      context.TryCancel();
      return event.status();
    }
    const absl::Status status = convert::FromGrpc(reader->Finish());
    return stop.stop_requested() ? absl::OkStatus() : status;
  };
  // Once an event has set the catalog id, the watch resumes after any outage, however long.
  for (;;) {
    absl::Status status =
        request.catalog_id().empty() ? call.WithRetries(follow) : call.Once(follow);
    if (stop.stop_requested()) return absl::OkStatus();
    if (!absl::IsUnavailable(status) || request.catalog_id().empty()) return status;
    SleepFor(backoff.Next(), stop);
  }
}

absl::StatusOr<Listing> Client::List() const {
  const Call call(impl_->connection());
  LUTD_ASSIGN_OR_RETURN(Listing listing, ListTables(call));
  AddSeen(call, listing.catalog_id, listing.generation, listing.tables);
  return listing;
}

absl::StatusOr<Listing> Client::ListDeleted() const {
  return ListTables(Call(impl_->connection()), /*deleted=*/true);
}

absl::StatusOr<DaemonStatus> Client::Status() const {
  const Call call(impl_->connection());
  v1::GetStatusResponse response;
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    return convert::FromGrpc(stub.GetStatus(&context, {}, &response));
  }));
  call.OnReply(response.catalog_id(), response.generation());
  AddSeen(call, response.catalog_id(), response.generation(), {});
  return convert::FromProto(response);
}

}  // namespace lutd
