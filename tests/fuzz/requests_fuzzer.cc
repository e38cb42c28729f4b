// Plays calls to the service's handlers, on an engine with two tables.
//
// An input is a run of calls. Each is a byte for the method, a byte for the number of requests, and
// then each request after a byte for its length.
#include <algorithm>
#include <array>
#include <deque>
#include <numeric>
#include <string_view>

#include "kernels/host/host_backend.h"
#include "lutd/limits.h"
#include "server/rpc/parse.h"
#include "server/rpc/service.h"
#include "server/store/memory_store.h"
#include "tests/support/put.h"

namespace lutd::test {
namespace {

std::string_view Take(std::string_view& input, size_t size) {
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(taken.size());
  return taken;
}

uint8_t TakeByte(std::string_view& input) { return input.empty() ? 0 : Take(input, 1)[0]; }

void CheckStatus(const absl::Status& status) {
  using enum absl::StatusCode;
  constexpr std::array kExpected = {
      kOk,       kInvalidArgument,    kOutOfRange,        kNotFound,
      kAborted,  kFailedPrecondition, kResourceExhausted, kUnavailable,
      kCancelled};
  LUTD_CHECK(std::ranges::count(kExpected, status.code()) == 1);
  LUTD_CHECK(std::ranges::all_of(status.message(), [](char c) { return c >= ' ' && c <= '~'; }));
}

class PlayedCall final : public Call {
 public:
  explicit PlayedCall(std::string_view& input) {
    for (int count = TakeByte(input) % 8; count > 0; --count)
      requests_.push_back(Take(input, TakeByte(input)));
  }

  absl::StatusOr<bool> Read(Message& request, Payloads* payloads) override {
    if (requests_.empty()) return false;
    const Bytes bytes = std::as_bytes(std::span(requests_[0]));
    requests_.pop_front();
    const std::array wire = {bytes.first(bytes.size() / 2), bytes.subspan(bytes.size() / 2)};
    const absl::Status status = ParseRequest(wire, request, payloads);
    const std::unique_ptr<Message> plain(request.New());
    LUTD_CHECK(!plain->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || status.ok());
    LUTD_RETURN_IF_ERROR(status);
    return true;
  }

  absl::Status Write(std::unique_ptr<Message> reply, std::unique_ptr<Payloads> payloads,
                     bool /*is_last*/) override {
    LUTD_CHECK(reply->ParseFromString(reply->SerializeAsString()));
    if (payloads) LUTD_CHECK(payloads->Serialize(*reply).Valid());
    is_watch_ = reply->GetTypeName() == "lutd.v1.WatchTablesResponse";
    return absl::OkStatus();
  }

  void CountRequest(const absl::Status& status) override { CheckStatus(status); }

  absl::Status CheckOpen() const override {
    // A watch would go on for ever.
    return is_watch_ ? absl::CancelledError("done") : absl::OkStatus();
  }

  const Caller& caller() const override { return caller_; }
  const std::string& lane_key() const override { return lane_key_; }

 private:
  std::deque<std::string_view> requests_;
  Caller caller_;
  const std::string lane_key_ = "key";
  bool is_watch_ = false;
};

void Play(std::string_view input) {
  const auto engine = Must(Engine::Start(
      MakeHostBackend({.blocks = 2, .max_cluster_size = 2, .shared_bytes = 12 * kKiB}),
      MakeMemoryStore(3),
      {.max_table_bytes = 64 * kKiB, .max_inflight_bytes = 64 * kKiB, .max_read_bytes = kMiB}));
  std::array<float, 24> values{};
  std::iota(values.begin(), values.end(), 0);
  const Grid cube{{{}, {}, {Knots{0, 2}}}};
  Must(PutTable(*engine, {"t", {DType::kFloat32, {12, 2}}}, ViewOf(values).bytes));
  Must(PutTable(*engine, {.name = "g", .spec = {DType::kFloat32, {2, 2, 2, 3}}, .grid = cube},
                ViewOf(values).bytes));

  const std::span<const Method> methods = LutServiceMethods();
  for (int calls = 0; calls < 8 && !input.empty(); ++calls) {
    const Method& method = methods[TakeByte(input) % methods.size()];
    PlayedCall call(input);
    const uint64_t before = engine->Status().generation;
    const absl::Status status = method.serve(*engine, call);
    CheckStatus(status);
    const bool has_committed = status.ok() && method.role == Role::kUpdate;
    LUTD_CHECK(engine->Status().generation == before + (has_committed ? 1 : 0));
  }
  Must(engine->fault());
  for (const Snapshot last = Must(engine->Read()); const auto& [name, table] : last->tables)
    ReadBack(*table.version);
}

}  // namespace
}  // namespace lutd::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  lutd::test::Play({data, size});
  return 0;
}
