#include "lutd/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "client/call.h"
#include "client/reserve_tensor.h"
#include "common/checks.h"
#include "lutd/detail/macros.h"
#include "lutd/limits.h"
#include "proto/convert.h"
#include "proto/start_grpc.h"

namespace lutd {
namespace {

using UpdateWriter = grpc::ClientWriter<v1::UpdateRequest>;

uint32_t Crc32(std::span<const std::byte> bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Both return false once the daemon has ended the call.
bool Write(const PutChange& put, UpdateWriter& writer, const auto& on_sent) {
  std::span<const std::byte> rest = put.table.bytes;
  const auto next_chunk = [&rest] {
    const auto chunk = rest.first(std::min<size_t>(rest.size(), kChunkBytes));
    rest = rest.subspan(chunk.size());
    return chunk;
  };
  v1::UpdateRequest step;
  v1::PutTable& header = *step.mutable_put_table();
  header.set_name(put.name);
  header.set_crc32(Crc32(put.table.bytes));
  if (put.if_generation) header.set_if_generation(*put.if_generation);
  ToProto({put.table.spec, next_chunk()}, *header.mutable_table());
  if (put.grid != Grid{}) ToProto(put.grid, *header.mutable_grid());
  if (put.hot != RowRange{}) ToProto(put.hot, *header.mutable_hot());
  while (writer.Write(step)) {
    on_sent((step.has_data() ? step.data() : step.put_table().table().data()).size());
    if (rest.empty()) return true;
    Assign(*step.mutable_data(), next_chunk());
  }
  return false;
}

bool Write(const DeleteChange& change, UpdateWriter& writer, const auto& /*on_sent*/) {
  v1::UpdateRequest step;
  step.mutable_delete_table()->set_name(change.name);
  if (change.if_generation) step.mutable_delete_table()->set_if_generation(*change.if_generation);
  return writer.Write(step);
}

absl::StatusOr<StoredTable> ReadPieces(const Call& call,
                                       grpc::ClientReader<v1::ReadTableResponse>& reader) {
  v1::ReadTableResponse piece;
  if (!reader.Read(&piece)) return absl::DataLossError("no data arrived");
  StoredTable stored{piece.catalog_id(), piece.generation(), {}, {}, {}};
  Tensor& table = stored.tensor;
  LUTD_ASSIGN_OR_RETURN(stored.info, FromProto(piece.info()));
  LUTD_ASSIGN_OR_RETURN(stored.grid, FromProto(piece.grid()));
  LUTD_ASSIGN_OR_RETURN(table, ReserveTensor(stored.info.spec));
  do {
    const std::span<const std::byte> bytes = BytesOf(piece.data());
    table.bytes.insert(table.bytes.end(), bytes.begin(), bytes.end());
    call.Report(table.bytes.size(), table.spec.size_bytes());
  } while (reader.Read(&piece));
  if (table.bytes.size() != table.spec.size_bytes() || Crc32(table.bytes) != stored.info.crc32) {
    return absl::DataLossError("the data that arrived does not match its size and CRC-32");
  }
  return stored;
}

absl::StatusOr<Tensor> OnlyTensor(absl::StatusOr<LookupResults> results) {
  if (!results.ok()) return results.status();
  return std::move(results->tensors[0]);
}

}  // namespace

absl::StatusOr<Listing> ListTables(const Call& call) {
  v1::ListTablesResponse response;
  LUTD_RETURN_IF_ERROR(FromGrpc(call.stub.ListTables(call.NewContext().get(), {}, &response)));
  Listing listing{response.catalog_id(), response.generation(), {}};
  for (const v1::TableInfo& table : response.tables()) {
    LUTD_ASSIGN_OR_RETURN(listing.tables.emplace_back(), FromProto(table));
  }
  return listing;
}

struct Client::Connection {
  Call StartCall() const {
    using Clock = std::chrono::system_clock;
    constexpr std::chrono::years kForever{100};  // Much more would overflow the clock.
    const bool limited = options.timeout && *options.timeout < kForever;
    return {*stub, options, limited ? Clock::now() + *options.timeout : Clock::time_point::max()};
  }

  std::unique_ptr<v1::LutService::Stub> stub;
  ClientOptions options;
};

Client::Client(const std::string& address, const ClientOptions& options) {
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);          // `http_proxy` is meant for the web.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Two clients, two connections.
  const auto channel =
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  connection_ = std::make_shared<Connection>(Connection{v1::LutService::NewStub(channel), options});
}

absl::StatusOr<Committed> Client::Update(const std::vector<TableChange>& changes) const {
  uint64_t total_bytes = 0;
  for (const TableChange& change : changes) {
    if (const auto* put = std::get_if<PutChange>(&change)) total_bytes += put->table.bytes.size();
    LUTD_RETURN_IF_ERROR(std::visit([](const auto& any) { return CheckName(any.name); }, change));
  }
  const Call call = connection_->StartCall();
  const auto context = call.NewContext();
  v1::UpdateResponse response;
  const auto writer = call.stub.Update(context.get(), &response);
  uint64_t sent_bytes = 0;
  const auto on_sent = [&](uint64_t bytes) { call.Report(sent_bytes += bytes, total_bytes); };
  const bool written = std::ranges::all_of(changes, [&](const TableChange& change) {
    return std::visit([&](const auto& any) { return Write(any, *writer, on_sent); }, change);
  });
  if (written) {
    v1::UpdateRequest commit;
    commit.mutable_commit();
    writer->WriteLast(commit, {});
  }
  LUTD_RETURN_IF_ERROR(FromGrpc(writer->Finish()));
  return Committed{response.catalog_id(), response.generation()};
}

absl::StatusOr<Committed> Client::Put(const std::string& name, const TensorView& table,
                                      const Grid& grid) const {
  return Update({PutChange{name, table, std::nullopt, grid}});
}

absl::StatusOr<Committed> Client::Delete(const std::string& name) const {
  return Update({DeleteChange{name}});
}

absl::StatusOr<LookupResults> Client::Lookup(const std::vector<LookupRequest>& lookups,
                                             const Consistency& consistency) const {
  return RunLookups(connection_->StartCall(), lookups, consistency);
}

absl::StatusOr<Tensor> Client::Gather(const std::string& table, const TensorView& indices,
                                      GatherMode mode) const {
  return OnlyTensor(Lookup({GatherRequest{table, indices, mode}}));
}

absl::StatusOr<Tensor> Client::Pool(const PoolRequest& pool) const {
  return OnlyTensor(Lookup({pool}));
}

absl::StatusOr<Tensor> Client::Interp(const InterpRequest& interp) const {
  return OnlyTensor(Lookup({interp}));
}

absl::StatusOr<StoredTable> Client::Get(const std::string& name,
                                        const Consistency& consistency) const {
  LUTD_RETURN_IF_ERROR(CheckName(name));
  v1::ReadTableRequest request;
  request.set_name(name);
  SetConsistency(consistency, request);
  const Call call = connection_->StartCall();
  const auto context = call.NewContext();
  const auto reader = call.stub.ReadTable(context.get(), request);
  absl::StatusOr<StoredTable> table = ReadPieces(call, *reader);
  if (table.ok() || absl::IsDataLoss(table.status())) {
    LUTD_RETURN_IF_ERROR(FromGrpc(reader->Finish()));  // The stream has ended; this says why.
  } else {
    context->TryCancel();
  }
  if (!table.ok()) return AboutTable(name, table.status());
  return table;
}

absl::StatusOr<Listing> Client::List() const { return ListTables(connection_->StartCall()); }

absl::StatusOr<DaemonStatus> Client::Status() const {
  const Call call = connection_->StartCall();
  v1::GetStatusResponse response;
  LUTD_RETURN_IF_ERROR(FromGrpc(call.stub.GetStatus(call.NewContext().get(), {}, &response)));
  return FromProto(response);
}

}  // namespace lutd
