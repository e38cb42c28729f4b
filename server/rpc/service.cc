#include "server/rpc/service.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "lutd/detail/macros.h"
#include "lutd/limits.h"
#include "lutd/v1/service.grpc.pb.h"
#include "proto/convert.h"
#include "server/rpc/read_message.h"

namespace lutd {
namespace {

using Context = grpc::ServerContext;
template <class Request, class Response>
using Unary = grpc::ServerUnaryStreamer<Request, Response>;
using LookupStream = grpc::ServerReaderWriter<v1::StreamLookupsResponse, v1::StreamLookupsRequest>;
using UpdateStream = grpc::ServerReader<v1::UpdateRequest>;
using TableStream = grpc::ServerSplitStreamer<v1::ReadTableRequest, v1::ReadTableResponse>;

Caller CallerOf(const Context& context) {
  return {[&context] { return context.IsCancelled(); }};
}

std::optional<uint64_t> ConditionOf(const auto& change) {
  return change.has_if_generation() ? std::optional(change.if_generation()) : std::nullopt;
}

absl::Status AddStep(const v1::UpdateRequest& step, Transaction& transaction) {
  if (step.has_data()) return transaction.Append(BytesOf(step.data()));
  if (step.has_delete_table()) {
    return transaction.Delete(step.delete_table().name(), ConditionOf(step.delete_table()));
  }
  if (!step.has_put_table()) return Invalid("a step of the update is empty");

  const v1::PutTable& put = step.put_table();
  const absl::StatusOr<TensorView> table = FromProto(put.table());
  if (!table.ok()) return AboutTable(put.name(), table.status());
  absl::StatusOr<Grid> grid = FromProto(put.grid());
  if (!grid.ok()) return AboutTable(put.name(), grid.status());
  const auto crc32 = put.has_crc32() ? std::optional(put.crc32()) : std::nullopt;
  LUTD_RETURN_IF_ERROR(transaction.Put(
      {put.name(), table->spec, crc32, ConditionOf(put), *std::move(grid), FromProto(put.hot())}));
  return transaction.Append(table->bytes);
}

// The handlers are synchronous: a thread that waits a few microseconds for the kernel costs less
// than waking another. They read their own requests, even the unary ones, so that a message that
// does not parse is INVALID_ARGUMENT and not gRPC's INTERNAL.
class Service final : public v1::LutService::StreamedService {
 public:
  Service(Engine& engine, const std::atomic<bool>& draining)
      : engine_(engine), draining_(draining) {}

  grpc::Status StreamedLookup(Context* context,
                              Unary<v1::LookupRequest, v1::LookupResponse>* call) override {
    return ToGrpc(ServeUnary(*call, [&](const auto& request, auto& response) {
      return ServeLookup(request, response, CallerOf(*context));
    }));
  }

  grpc::Status StreamLookups(Context* context, LookupStream* stream) override {
    return ToGrpc(ServeLookups(*stream, CallerOf(*context)));
  }

  grpc::Status Update(Context* context, UpdateStream* stream,
                      v1::UpdateResponse* response) override {
    return ToGrpc(ServeUpdate(*stream, *response, CallerOf(*context)));
  }

  grpc::Status StreamedListTables(
      Context* /*context*/, Unary<v1::ListTablesRequest, v1::ListTablesResponse>* call) override {
    return ToGrpc(ServeUnary(*call, [&](const auto& /*request*/, auto& response) {
      const Listing listing = engine_.List();
      for (const TableInfo& table : listing.tables) ToProto(table, *response.add_tables());
      SetGeneration(listing.generation, response);
      return absl::OkStatus();
    }));
  }

  grpc::Status StreamedReadTable(Context* /*context*/, TableStream* stream) override {
    return ToGrpc(ServeTable(*stream));
  }

  grpc::Status StreamedGetStatus(
      Context* /*context*/, Unary<v1::GetStatusRequest, v1::GetStatusResponse>* call) override {
    return ToGrpc(ServeUnary(*call, [&](const auto& /*request*/, auto& response) {
      ToProto(engine_.Status(), response);
      return absl::OkStatus();
    }));
  }

 private:
  absl::Status Admit() const {
    return draining_ ? absl::UnavailableError("the daemon is shutting down") : absl::OkStatus();
  }

  absl::Status ReadOnlyRequest(auto& call, auto& request) const {
    LUTD_RETURN_IF_ERROR(Admit());
    LUTD_ASSIGN_OR_RETURN(const bool present, ReadMessage(call, request));
    return present ? absl::OkStatus() : Invalid("the call has no request");
  }

  template <class Request, class Response>
  absl::Status ServeUnary(Unary<Request, Response>& call, const auto& serve) const {
    Request request;
    Response response;
    LUTD_RETURN_IF_ERROR(ReadOnlyRequest(call, request));
    LUTD_RETURN_IF_ERROR(serve(request, response));
    call.WriteLast(response, {});  // Leaves together with the status.
    return absl::OkStatus();
  }

  void SetGeneration(uint64_t generation, auto& response) const {
    response.set_generation(generation);
    response.set_catalog_id(engine_.catalog_id());
  }

  absl::Status ServeLookup(const v1::LookupRequest& request, v1::LookupResponse& response,
                           const Caller& caller) {
    LUTD_RETURN_IF_ERROR(CheckLookupCount(request.lookups_size()));
    std::vector<LookupSpec> lookups;
    lookups.reserve(request.lookups_size());
    for (const v1::Lookup& message : request.lookups()) {
      absl::StatusOr<LookupRequest> lookup = FromProto(message);
      if (!lookup.ok()) return AboutTable(message.table(), lookup.status());
      lookups.push_back({*std::move(lookup), FirstPositionOf(message)});
    }
    LUTD_ASSIGN_OR_RETURN(const Reply reply,
                          engine_.Lookup(lookups, ConsistencyOf(request), caller));
    for (const TensorView& result : reply.results) ToProto(result, *response.add_results());
    SetGeneration(reply.generation, response);
    return absl::OkStatus();
  }

  absl::Status ServeLookups(LookupStream& stream, const Caller& caller) {
    for (v1::StreamLookupsRequest request;;) {
      LUTD_ASSIGN_OR_RETURN(const bool more, ReadMessage(stream, request));
      if (!more) return absl::OkStatus();
      LUTD_RETURN_IF_ERROR(Admit());

      v1::StreamLookupsResponse reply;
      reply.set_id(request.id());
      const absl::Status status = ServeLookup(request.request(), *reply.mutable_response(), caller);
      if (!status.ok()) {
        reply.mutable_error()->set_code(status.raw_code());
        reply.mutable_error()->set_message(std::string(status.message()));
      }
      if (!stream.Write(reply)) return absl::CancelledError();
    }
  }

  absl::Status ServeUpdate(UpdateStream& stream, v1::UpdateResponse& response,
                           const Caller& caller) {
    LUTD_RETURN_IF_ERROR(Admit());
    Transaction transaction = engine_.Begin();
    bool committed = false;
    for (v1::UpdateRequest step;;) {
      LUTD_ASSIGN_OR_RETURN(const bool more, ReadMessage(stream, step));
      if (!more) break;
      if (committed) return Invalid("the update goes on after its commit");
      committed = step.has_commit();
      if (!committed) LUTD_RETURN_IF_ERROR(AddStep(step, transaction));
    }
    LUTD_RETURN_IF_ERROR(caller.Check());
    if (!committed) return Invalid("the update ended without a commit");
    LUTD_ASSIGN_OR_RETURN(const uint64_t generation, engine_.Commit(std::move(transaction)));
    SetGeneration(generation, response);
    return absl::OkStatus();
  }

  absl::Status ServeTable(TableStream& stream) {
    v1::ReadTableRequest request;
    LUTD_RETURN_IF_ERROR(ReadOnlyRequest(stream, request));
    LUTD_ASSIGN_OR_RETURN(Snapshot catalog, engine_.Read(ConsistencyOf(request)));
    LUTD_ASSIGN_OR_RETURN(const Table* table, catalog->Find(request.name()));
    v1::ReadTableResponse piece;
    ToProto(table->Describe(request.name()), *piece.mutable_info());
    SetGeneration(catalog->generation, piece);
    const std::shared_ptr<const Version> version = table->version;
    if (!version->grid().axes.empty()) ToProto(version->grid(), *piece.mutable_grid());
    catalog.reset();  // A slow reader holds on to its own table only.

    const uint64_t size_bytes = version->spec().size_bytes();
    for (uint64_t offset = 0; offset == 0 || offset < size_bytes; offset += kChunkBytes) {
      std::string& data = *piece.mutable_data();
      data.resize(std::min(kChunkBytes, size_bytes - offset));
      LUTD_RETURN_IF_ERROR(version->Read(offset, std::as_writable_bytes(std::span(data))));
      if (!stream.Write(piece)) return absl::CancelledError();
      piece.Clear();
    }
    return absl::OkStatus();
  }

  Engine& engine_;
  const std::atomic<bool>& draining_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeService(Engine& engine, const std::atomic<bool>& draining) {
  return std::make_unique<Service>(engine, draining);
}

}  // namespace lutd
