// The methods of Client that read. Those that change tables are in updates.cc.
#include "lutd/client.h"

#include <utility>

#include "client/grpc/call.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "common/tensors.h"
#include "common/threads.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

using client::Call;

absl::StatusOr<StoredTable> ReadChunks(const Call& call,
                                       grpc::ClientReader<v1::ReadTableResponse>& reader) {
  v1::ReadTableResponse chunk;
  if (!reader.Read(&chunk)) return absl::DataLossError("no data arrived");
  StoredTable stored{chunk.catalog_id(), chunk.generation(), {}, {}, {}};
  Tensor& table = stored.tensor;
  LUTD_ASSIGN_OR_RETURN(stored.info, convert::FromProto(chunk.info()));
  LUTD_ASSIGN_OR_RETURN(stored.grid, convert::FromProto(chunk.grid()));
  LUTD_ASSIGN_OR_RETURN(table, ReserveTensor(stored.info.spec));
  do {
    const std::span<const std::byte> bytes = convert::BytesOf(chunk.data());
    table.bytes.insert(table.bytes.end(), bytes.begin(), bytes.end());
    call.ReportProgress(table.bytes.size(), table.spec.size_bytes());
  } while (reader.Read(&chunk));
  if (table.bytes.size() != table.spec.size_bytes() || Crc32(table.bytes) != stored.info.crc32) {
    return absl::DataLossError("the data that arrived does not match its size and CRC-32");
  }
  return stored;
}

absl::StatusOr<Tensor> LookUpOne(const client::Connection& connection,
                                 const LookupRequest& lookup) {
  LUTD_ASSIGN_OR_RETURN(LookupResults results, RunLookups(Call(connection), {&lookup, 1}, {}));
  return std::move(results.tensors[0]);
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

}  // namespace

absl::StatusOr<Listing> client::ListTables(const Call& call) {
  v1::ListTablesResponse response;
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    const client::MinGeneration minimum = call.min_generation();
    LUTD_RETURN_IF_ERROR(convert::FromGrpc(stub.ListTables(&context, {}, &response)));
    return minimum.Check(response.catalog_id(), response.generation());
  }));
  call.OnReply(response.catalog_id(), response.generation());
  Listing listing{response.catalog_id(), response.generation(), {}};
  for (const v1::TableInfo& table : response.tables()) {
    LUTD_ASSIGN_OR_RETURN(listing.tables.emplace_back(), convert::FromProto(table));
  }
  return listing;
}

Client::Client(const std::string& address, const ClientOptions& options)
    : connection_(std::make_shared<Impl>(address, options)) {}

absl::StatusOr<LookupResults> Client::Lookup(const std::vector<LookupRequest>& lookups,
                                             const Consistency& consistency) const {
  return RunLookups(Call(*connection_), lookups, consistency);
}

absl::StatusOr<Tensor> Client::Gather(const std::string& table, const TensorView& indices,
                                      GatherMode mode) const {
  return LookUpOne(*connection_, GatherRequest{table, indices, mode});
}

absl::StatusOr<Tensor> Client::Pool(const PoolRequest& pool) const {
  return LookUpOne(*connection_, pool);
}

absl::StatusOr<Tensor> Client::Interp(const InterpRequest& interp) const {
  return LookUpOne(*connection_, interp);
}

absl::StatusOr<LookupResults> Client::LookupInto(const LookupRequest& lookup, const TensorSpan& out,
                                                 const Consistency& consistency) const {
  return RunLookups(Call(*connection_), {&lookup, 1}, consistency, &out);
}

absl::StatusOr<Buffer> Client::Empty(const TensorSpec& spec, Location location) const {
  absl::StatusOr<lane::client::Mapping> shared =
      Call(*connection_).Allocate(spec.size_bytes(), location);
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
  LUTD_RETURN_IF_ERROR(CheckName(name));
  v1::ReadTableRequest request;
  request.set_name(name);
  const Call call(*connection_);
  absl::StatusOr<StoredTable> table;
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    convert::SetConsistency(call.min_generation().ApplyTo(consistency), request);
    const auto reader = stub.ReadTable(&context, request);
    table = ReadChunks(call, *reader);
    // In these cases the stream has ended, and its status tells why.
    if (table.ok() || absl::IsDataLoss(table.status())) return convert::FromGrpc(reader->Finish());
    context.TryCancel();
    return absl::OkStatus();
  }));
  if (!table.ok()) return AboutTable(name, table.status());
  call.OnReply(table->catalog_id, table->generation);
  return table;
}

absl::StatusOr<std::vector<VersionInfo>> Client::History(const std::string& name) const {
  LUTD_RETURN_IF_ERROR(CheckName(name));
  v1::GetHistoryRequest request;
  request.set_name(name);
  v1::GetHistoryResponse response;
  LUTD_RETURN_IF_ERROR(Call(*connection_).WithRetries([&](auto& stub, auto& context) {
    return convert::FromGrpc(stub.GetHistory(&context, request, &response));
  }));
  std::vector<VersionInfo> versions;
  for (const v1::VersionInfo& version : response.versions()) {
    LUTD_ASSIGN_OR_RETURN(versions.emplace_back(), convert::FromProto(version));
  }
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
  const Call call(*connection_, /*has_timeout=*/false);
  client::Backoff backoff;
  const auto follow = [&](v1::LutService::Stub& stub, grpc::ClientContext& context) {
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const client::MinGeneration minimum = call.min_generation();
    const auto reader = stub.WatchTables(&context, request);
    for (v1::WatchTablesResponse response; reader->Read(&response); backoff = {}) {
      const absl::Status lag = minimum.Check(response.catalog_id(), response.generation());
      const absl::StatusOr<WatchEvent> event = lag.ok() ? convert::FromProto(response) : lag;
      call.OnReply(response.catalog_id(), response.generation());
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

absl::StatusOr<Listing> Client::List() const { return ListTables(Call(*connection_)); }

absl::StatusOr<DaemonStatus> Client::Status() const {
  const Call call(*connection_);
  v1::GetStatusResponse response;
  LUTD_RETURN_IF_ERROR(call.WithRetries([&](auto& stub, auto& context) {
    return convert::FromGrpc(stub.GetStatus(&context, {}, &response));
  }));
  call.OnReply(response.catalog_id(), response.generation());
  return convert::FromProto(response);
}

}  // namespace lutd
