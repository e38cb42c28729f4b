// lutctl bench, which times gathers from a stored table or from a random one.
#include <iostream>

#include "client/lutctl/commands.h"
#include "client/lutctl/dequantize.h"
#include "client/lutctl/inputs.h"
#include "client/lutctl/load/requesters.h"
#include "client/transport.h"
#include "common/checks.h"
#include "common/crc32.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/random_id.h"

namespace lutd::lutctl {
namespace {

// Replaces the numbers of rows with their keys.
void UseKeys(const Tensor& keys, Tensor& indices) {
  const size_t size = SizeOf(keys.spec.dtype);
  Tensor picked{{keys.spec.dtype, indices.spec.shape}, {}};
  for (const uint32_t row : indices.values<uint32_t>()) {
    const std::span key = std::span(keys.bytes).subspan(row * size, size);
    picked.bytes.insert(picked.bytes.end(), key.begin(), key.end());
  }
  indices = std::move(picked);
}

absl::Status Measure(const Arguments& arguments, const std::string& name, const Tensor& table,
                     const Schema& schema = {}, const std::optional<Tensor>& keys = std::nullopt) {
  load::Options options = arguments.load;
  options.rows = table.spec.shape[0];
  options.row_bytes = DecodedSpec(table.spec, schema).row_bytes();
  if (keys) options.index_bytes = SizeOf(keys->spec.dtype);
  LUTD_ASSIGN_OR_RETURN(auto gathers, load::MakeGathers(table, options.lookups));
  for (load::Gather& gather : gathers) {
    if (keys) UseKeys(*keys, gather.indices);
    LUTD_RETURN_IF_ERROR(Dequantize(gather.rows, schema.quantization));
  }
  const auto connect = [&]() -> absl::StatusOr<std::unique_ptr<load::Requester>> {
    const Client own(arguments.server, arguments.client_options);
    if (!arguments.zero_copy) return std::make_unique<load::CopyingRequester>(own, name);
    LUTD_ASSIGN_OR_RETURN(const Buffer indices, own.Empty(gathers[0].indices.spec));
    LUTD_ASSIGN_OR_RETURN(const Buffer rows, own.Empty(gathers[0].rows.spec));
    return std::make_unique<load::ZeroCopyRequester>(own, name, indices, rows);
  };
  LUTD_ASSIGN_OR_RETURN(const load::Report report, load::Run(options, gathers, connect));
  const char* via = client::has_used_lane ? "lane" : "grpc";
  if (client::has_used_lane && client::has_used_grpc) via = "both";
  std::cout << (arguments.json ? ToJson(options, report, via) : ToText(options, report, via));
  return absl::OkStatus();
}

absl::Status MeasureStoredTable(const Client& client, const Arguments& arguments,
                                const std::string& name) {
  LUTD_ASSIGN_OR_RETURN(const StoredTable stored, client.Get(name));
  if (IsKeysAlone(stored.info.spec, stored.info.schema)) {
    return AboutTable(name, Invalid("it is keys alone, and has no rows to gather"));
  }
  absl::Status status = Measure(arguments, name, stored.tensor, stored.info.schema, stored.keys);
  if (!absl::IsDataLoss(status)) return status;
  LUTD_ASSIGN_OR_RETURN(const std::vector<VersionInfo> versions, client.History(name));
  if (versions.front().generation == stored.info.generation) return status;
  return AboutTable(name, absl::AbortedError("it changed, so its rows cannot be checked"));
}

// Purges the random table, unless someone else has changed it. Its put may or may not have applied.
absl::Status PurgeOwnTable(const Client& client, const std::string& name, const Tensor& table) {
  const absl::StatusOr<std::vector<VersionInfo>> versions = client.History(name);
  if (!versions.ok())
    return absl::IsNotFound(versions.status()) ? absl::OkStatus() : versions.status();
  const VersionInfo& last = versions->at(0);
  if (versions->size() > 1 || last.spec != table.spec || last.crc32 != Crc32(table.bytes)) {
    return absl::AbortedError("someone else has changed it");
  }
  const uint64_t generation = last.end_generation == 0 ? last.generation : 0;
  return client.Update({DeleteChange{name, generation, /*purge=*/true}}).status();
}

}  // namespace

absl::Status BenchCommand(const Client& client, const Arguments& arguments) {
  if (arguments.load_table) return MeasureStoredTable(client, arguments, *arguments.load_table);
  const std::string name = "bench-" + RandomId().substr(0, 8);
  LUTD_ASSIGN_OR_RETURN(const Tensor table,
                        load::RandomTable(arguments.load.rows, arguments.load.row_bytes));
  // A deleted table would meet the put's condition, and lose its history to the purge.
  absl::Status taken = client.History(name).status();
  if (taken.ok()) return AboutTable(name, absl::AlreadyExistsError("it exists; try again"));
  if (!absl::IsNotFound(taken)) return taken;

  load::StopLoadOnSignals();
  absl::Status status =
      client.Update({PutChange{name, table.view(), /*if_generation=*/0}}).status();
  if (absl::IsAborted(status)) return status;
  if (status.ok()) status = Measure(arguments, name, table);
  if (const absl::Status purged = PurgeOwnTable(client, name, table); !purged.ok()) {
    Warn(absl::StrCat("table ", Quote(name), " may be left, and `lutctl rm --purge ", name,
                      "` erases it: ", purged.message()));
    status.Update(purged);
  }
  return status;
}

}  // namespace lutd::lutctl
