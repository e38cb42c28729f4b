// The methods of lutd.v1.LutService.
#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "common/checks.h"
#include "common/crc32.h"
#include "common/errors.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "kernels/resolve/packed_grid.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"
#include "server/engine/catalog/watch.h"
#include "server/rpc/call.h"
#include "server/rpc/handlers.h"

namespace lutd::rpc {
namespace {

// How soon an idle watch notices that its client has gone, or that the daemon drains.
constexpr std::chrono::milliseconds kWatchTick{100};
constexpr std::chrono::seconds kLongestStaleWatch{3};
constexpr std::chrono::milliseconds kHeartbeatInterval{1000};

void SetGeneration(const engine::Engine& engine, uint64_t generation, auto& response) {
  response.set_generation(generation);
  response.set_catalog_id(engine.catalog_id());
}

Outputs Lookup(engine::Engine& engine, const v1::LookupRequest& request,
               const convert::Payloads& inputs, v1::LookupResponse& response,
               const engine::Caller& caller) {
  LUTD_RETURN_IF_ERROR(CheckLookupCount(request.lookups_size()));
  std::vector<engine::LookupSpec> lookups;
  std::list<std::vector<std::byte>> offsets;  // The engine needs each in one piece.
  lookups.reserve(request.lookups_size());
  for (const v1::Lookup& message : request.lookups()) {
    absl::StatusOr<LookupRequest> lookup = convert::FromProto(message);
    if (!lookup.ok()) return AboutTable(message.table(), lookup.status());
    engine::LookupSpec& spec = lookups.emplace_back(*std::move(lookup));
    spec.first_position = convert::FirstPositionOf(message);
    const auto pieces_of = [&](const TensorView& view) {
      const Rope pieces = inputs.Of(view.bytes);
      return engine::LookupSpec::Pieces(pieces.begin(), pieces.end());
    };
    spec.input = pieces_of(InputOf(spec.request));
    if (auto* const pool = std::get_if<PoolRequest>(&spec.request)) {
      if (pool->weights) spec.weights = pieces_of(*pool->weights);
      if (pool->offsets) {
        const Rope pieces = inputs.Of(pool->offsets->bytes);
        Flatten(pieces, offsets.emplace_back(LengthOf(pieces)).data());
        pool->offsets->bytes = offsets.back();
      }
    }
  }

  LUTD_ASSIGN_OR_RETURN(engine::Reply reply,
                        engine.Lookup(lookups, convert::ConsistencyOf(request), caller));
  auto outputs = std::make_unique<convert::Payloads>();
  for (TensorView& result : reply.results) {
    result.bytes = outputs->Add({&result.bytes, 1});
    convert::ToProto(result, *response.add_results());
  }
  outputs->Hold(std::move(reply.memory));
  SetGeneration(engine, reply.generation, response);
  return outputs;
}

Outputs LookupOnStream(engine::Engine& engine, const v1::StreamLookupsRequest& request,
                       const convert::Payloads& inputs, v1::StreamLookupsResponse& response,
                       const engine::Caller& caller) {
  response.set_id(request.id());
  return Lookup(engine, request.request(), inputs, *response.mutable_response(), caller);
}

void SetError(const absl::Status& error, v1::StreamLookupsResponse& response) {
  convert::ToProto(error, *response.mutable_error());
}

engine::Condition ConditionOf(const auto& change) {
  if (!change.has_if_generation()) return {};
  return {change.if_generation(), change.if_catalog_id()};
}

std::optional<uint32_t> Crc32Of(const auto& change) {
  return change.has_crc32() ? std::optional(change.crc32()) : std::nullopt;
}

absl::Status AddPut(const v1::PutTable& put, engine::Transaction& transaction) {
  const absl::StatusOr<TensorView> table = convert::FromProto(put.table());
  if (!table.ok()) return AboutTable(put.name(), table.status());
  absl::StatusOr<Grid> grid = convert::FromProto(put.grid());
  if (!grid.ok()) return AboutTable(put.name(), grid.status());
  const absl::StatusOr<Schema> schema = convert::FromProto(put.schema());
  if (!schema.ok()) return AboutTable(put.name(), schema.status());
  LUTD_RETURN_IF_ERROR(
      transaction.Put({put.name(), table->spec, Crc32Of(put), ConditionOf(put), *std::move(grid),
                       convert::FromProto(put.hot()), put.drop_grid(), *schema, put.drop_keys()}));
  return transaction.Append(table->bytes);
}

absl::Status AddPatch(const v1::PatchTable& patch, engine::Transaction& transaction) {
  const absl::StatusOr<TensorView> indices = convert::FromProto(patch.indices());
  if (!indices.ok()) return AboutTable(patch.name(), indices.status());
  const absl::StatusOr<TensorView> rows = convert::FromProto(patch.rows());
  if (!rows.ok()) return AboutTable(patch.name(), rows.status());
  return transaction.PatchRows({patch.name(), *indices, *rows, Crc32Of(patch), ConditionOf(patch)});
}

absl::Status AddStep(const v1::UpdateRequest& step, engine::Transaction& transaction) {
  if (step.has_data()) return transaction.Append(convert::BytesOf(step.data()));
  if (step.has_put_table()) return AddPut(step.put_table(), transaction);
  if (step.has_patch_table()) return AddPatch(step.patch_table(), transaction);
  if (step.has_roll_back_table()) {
    const v1::RollBackTable& change = step.roll_back_table();
    return transaction.RollBack(change.name(), change.generation(), ConditionOf(change));
  }
  if (!step.has_delete_table()) return Invalid("a step of the update is empty");
  const v1::DeleteTable& change = step.delete_table();
  return transaction.Delete(change.name(), ConditionOf(change), change.purge());
}

absl::Status Update(engine::Engine& engine, Call& call) {
  engine::Transaction transaction = engine.Begin();
  bool committed = false;
  for (;;) {
    v1::UpdateRequest step;
    LUTD_ASSIGN_OR_RETURN(const bool more, call.Read(step, nullptr));
    if (!more) break;
    if (committed) return Invalid("the update goes on after its commit");
    committed = step.has_commit();
    if (!committed) LUTD_RETURN_IF_ERROR(AddStep(step, transaction));
  }
  LUTD_RETURN_IF_ERROR(call.caller().Check());
  if (!committed) return Invalid("the update ended without a commit");
  LUTD_ASSIGN_OR_RETURN(const uint64_t generation,
                        engine.Commit(std::move(transaction), call.caller()));
  auto response = std::make_unique<v1::UpdateResponse>();
  SetGeneration(engine, generation, *response);
  return call.Write(std::move(response), nullptr, /*is_last=*/true);
}

absl::Status ListTables(engine::Engine& engine, const v1::ListTablesRequest& request,
                        v1::ListTablesResponse& response, const Call& call) {
  LUTD_ASSIGN_OR_RETURN(const Listing listing, request.deleted() ? engine.ListDeleted(call.caller())
                                                                 : engine.List(call.caller()));
  for (const TableInfo& table : listing.tables) convert::ToProto(table, *response.add_tables());
  SetGeneration(engine, listing.generation, response);
  return absl::OkStatus();
}

// What the pieces of a read hold. There is at least one.
std::vector<store::Extent> PiecesOf(uint64_t table_bytes,
                                    const std::optional<store::Extents>& differences) {
  static_assert(store::Extent::kMaxBytes <= kChunkBytes);
  std::vector<store::Extent> pieces;
  if (differences) pieces.assign(differences->begin(), differences->end());
  for (uint64_t offset = 0; !differences && offset < table_bytes; offset += kChunkBytes) {
    pieces.push_back({offset, std::min(kChunkBytes, table_bytes - offset)});
  }
  if (pieces.empty()) pieces.push_back({0, 0});
  return pieces;
}

absl::Status ReadTable(engine::Engine& engine, Call& call) {
  auto piece = std::make_unique<v1::ReadTableResponse>();
  // Only the version is kept, so that a slow reader does not keep the whole catalog alive.
  std::shared_ptr<const engine::Version> version;
  std::optional<store::Extents> differences;
  {
    LUTD_ASSIGN_OR_RETURN(const auto request, ReadSingleRequest<v1::ReadTableRequest>(call));
    LUTD_ASSIGN_OR_RETURN(const engine::Snapshot catalog,
                          engine.Read(convert::ConsistencyOf(request)));
    LUTD_ASSIGN_OR_RETURN(const engine::Table* table, catalog->Find(request.name()));
    convert::ToProto(table->Describe(request.name()), *piece->mutable_info());
    SetGeneration(engine, catalog->generation, *piece);
    version = table->version;
    if (const v1::HeldVersion& held = request.held(); held.catalog_id() == engine.catalog_id()) {
      differences = table->DifferencesFrom({held.generation(), held.crc32()});
    }
    if (differences) piece->set_difference_bytes(differences->size_bytes());
  }

  uint32_t crc32 = 0;
  for (const auto& [offset, data_bytes] : PiecesOf(version->size_bytes(), differences)) {
    const bool has_grid = piece->has_info() && version->grid() != Grid{};
    const uint64_t grid_bytes =
        has_grid ? resolve::CountNumbers(version->grid()) * sizeof(double) : 0;
    if (const auto& expect_reply = call.caller().expect_reply) {
      LUTD_RETURN_IF_ERROR(expect_reply(data_bytes + grid_bytes));
    }
    if (has_grid) convert::ToProto(version->grid(), *piece->mutable_grid());
    std::string& data = *piece->mutable_data();
    data.resize(data_bytes);
    LUTD_RETURN_IF_ERROR(version->Read(offset, std::as_writable_bytes(std::span(data))));
    if (differences) {
      crc32 = Crc32(convert::BytesOf(data), crc32);
      piece->set_offset(offset);
      piece->set_crc32(crc32);
    }
    LUTD_RETURN_IF_ERROR(call.Write(std::exchange(piece, std::make_unique<v1::ReadTableResponse>()),
                                    nullptr, /*is_last=*/false));
  }
  return absl::OkStatus();
}

absl::Status GetHistory(engine::Engine& engine, const v1::GetHistoryRequest& request,
                        v1::GetHistoryResponse& response, const Call& call) {
  LUTD_ASSIGN_OR_RETURN(const auto versions, engine.Versions(request.name(), call.caller()));
  for (const VersionInfo& version : versions) convert::ToProto(version, *response.add_versions());
  response.set_catalog_id(engine.catalog_id());
  return absl::OkStatus();
}

absl::StatusOr<engine::Watch> ReadWatch(const engine::Engine& engine, Call& call,
                                        bool& has_heartbeats) {
  LUTD_ASSIGN_OR_RETURN(const auto request, ReadSingleRequest<v1::WatchTablesRequest>(call));
  LUTD_RETURN_IF_ERROR(CheckLimit("the number of tables to watch",
                                  std::max<uint64_t>(request.names_size(), request.known_size()),
                                  kMaxTables));
  for (const std::string& name : request.names()) LUTD_RETURN_IF_ERROR(CheckName(name));
  engine::Watch::Generations known;
  for (const auto& [name, generation] : request.known()) {
    LUTD_RETURN_IF_ERROR(CheckName(name));
    known[name] = request.catalog_id() == engine.catalog_id() ? generation : 0;
  }
  has_heartbeats = request.heartbeats();
  return engine::Watch({request.names().begin(), request.names().end()}, known);
}

absl::Status WatchTables(engine::Engine& engine, Call& call) {
  using Clock = std::chrono::steady_clock;
  bool has_heartbeats = false;
  LUTD_ASSIGN_OR_RETURN(engine::Watch watch, ReadWatch(engine, call, has_heartbeats));
  const Clock::time_point start = Clock::now();
  Clock::time_point followed = start;
  Clock::time_point told_at = start;
  uint64_t told_generation = 0;
  for (;;) {
    // A replica that cannot follow its store ends the watch, so that the client moves to another.
    if (engine.store_status().ok()) followed = Clock::now();
    if (Clock::now() > followed + kLongestStaleWatch) {
      return MakeError(ErrorReason::kStoreUnavailable, "this replica cannot follow its store");
    }
    const std::optional<uint64_t> seen = watch.generation();
    const uint64_t newest = seen ? engine.AwaitNewer(*seen, kWatchTick)->generation : 0;
    LUTD_RETURN_IF_ERROR(call.CheckOpen());
    const auto longest_silence = newest == told_generation ? kHeartbeatInterval : kWatchTick;
    const bool is_due = has_heartbeats && Clock::now() >= told_at + longest_silence;
    if (seen == newest && !is_due) continue;

    const Clock::time_point current_at = engine.current_at();  // Before the catalog is read.
    LUTD_ASSIGN_OR_RETURN(std::optional<WatchEvent> event, engine.Advance(watch, call.caller()));
    if (!event && !is_due) continue;
    auto reply = std::make_unique<v1::WatchTablesResponse>();
    if (event) convert::ToProto(*event, *reply);
    event.reset();  // The write may wait long for the client.
    told_at = Clock::now();
    told_generation = watch.generation().value_or(0);
    SetGeneration(engine, told_generation, *reply);
    if (has_heartbeats) {
      reply->set_current_at_us(
          std::chrono::floor<std::chrono::microseconds>(current_at - start).count());
    }
    LUTD_RETURN_IF_ERROR(call.Write(std::move(reply), nullptr, /*is_last=*/false));
  }
}

absl::Status GetStatus(engine::Engine& engine, const v1::GetStatusRequest& /*request*/,
                       v1::GetStatusResponse& response, const Call& /*call*/) {
  convert::ToProto(engine.Status(), response);
  return absl::OkStatus();
}

absl::Status GetLaneKey(engine::Engine& /*engine*/, const v1::GetLaneKeyRequest& /*request*/,
                        v1::GetLaneKeyResponse& response, const Call& call) {
  const lane::Offer offer = call.OfferLanes();
  if (offer.key.empty()) return absl::UnimplementedError("the daemon has --max-lanes 0");
  response.set_key(offer.key);
  response.set_socket(offer.socket);
  response.set_question(offer.question);
  response.set_answer(offer.answer);
  return absl::OkStatus();
}

}  // namespace

std::vector<Method> NativeMethods() {
  using enum CallKind;
  return {
      UnaryLookup("/lutd.v1.LutService/Lookup", Lookup),
      LookupStream("/lutd.v1.LutService/StreamLookups", LookupOnStream, SetError),
      {"/lutd.v1.LutService/Update", kUpload, Role::kUpdate, Update},
      Unary("/lutd.v1.LutService/ListTables", ListTables),
      {"/lutd.v1.LutService/ReadTable", kTableRead, Role::kLookup, ReadTable},
      Unary("/lutd.v1.LutService/GetHistory", GetHistory),
      {"/lutd.v1.LutService/WatchTables", kStream, Role::kLookup, WatchTables},
      Unary("/lutd.v1.LutService/GetStatus", GetStatus),
      Unary("/lutd.v1.LutService/GetLaneKey", GetLaneKey),
  };
}

}  // namespace lutd::rpc
