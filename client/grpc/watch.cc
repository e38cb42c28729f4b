// Client::Watch, which resumes where it left off after an outage.
#include "client/grpc/call.h"
#include "common/checks.h"
#include "common/every.h"
#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd {
namespace {

// Records the event in the request that would resume the watch. Returns whether it changes
// anything.
bool RecordEvent(const WatchEvent& event, v1::WatchTablesRequest& request) {
  const bool is_new_catalog = event.catalog_id != request.catalog_id();
  request.set_catalog_id(event.catalog_id);
  for (const TableInfo& table : event.changed)
    (*request.mutable_known())[table.name] = table.generation;
  for (const std::string& name : event.deleted) request.mutable_known()->erase(name);
  return is_new_catalog || !event.changed.empty() || !event.deleted.empty();
}

}  // namespace

absl::Status Client::Watch(const std::vector<std::string>& names,
                           const std::function<bool(const WatchEvent&)>& on_event,
                           const std::stop_token& stop) const {
  v1::WatchTablesRequest request;
  for (const std::string& name : names) {
    LUTD_RETURN_IF_ERROR(CheckName(name));
    request.add_names(name);
  }
  const client::Call call(*connection_, /*has_timeout=*/false);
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
  for (;;) {
    absl::Status status =
        request.catalog_id().empty() ? call.WithRetries(follow) : call.Once(follow);
    if (stop.stop_requested()) return absl::OkStatus();
    if (!absl::IsUnavailable(status) || request.catalog_id().empty()) return status;
    SleepFor(backoff.Next(), stop);
  }
}

}  // namespace lutd
