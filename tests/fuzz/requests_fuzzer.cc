// Makes calls to the handlers of both services, on an engine with a few tables.
//
// An input is a sequence of calls. Each is a byte for the method, a byte for the number of
// requests, and then each request after a byte for its length.
#include <array>
#include <deque>
#include <string_view>

#include "server/rpc/call.h"
#include "tests/fuzz/small_daemon.h"

namespace lutd::test {
namespace {

class FakeCall final : public rpc::Call {
 public:
  explicit FakeCall(std::string_view& input) {
    for (int count = TakeByte(input) % 8; count > 0; --count)
      requests_.push_back(Take(input, TakeByte(input)));
  }

  absl::StatusOr<bool> Read(Message& request, convert::Payloads* payloads) override {
    if (requests_.empty()) return false;
    const Bytes bytes = std::as_bytes(std::span(requests_[0]));
    requests_.pop_front();
    const std::array wire = {bytes.first(bytes.size() / 2), bytes.subspan(bytes.size() / 2)};
    const absl::Status status = convert::Parse(wire, request, payloads);
    const std::unique_ptr<Message> plain(request.New());
    if (plain->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) Must(status);
    LUTD_RETURN_IF_ERROR(status);
    return true;
  }

  absl::Status Write(std::unique_ptr<Message> reply, std::unique_ptr<convert::Payloads> payloads,
                     bool /*is_last*/) override {
    LUTD_CHECK(reply->ParseFromString(reply->SerializeAsString()));
    if (payloads) LUTD_CHECK(payloads->Serialize(*reply).Valid());
    is_watch_ = reply->GetTypeName() == "lutd.v1.WatchTablesResponse";
    return absl::OkStatus();
  }

  void CountRequest(const absl::Status& status) override { CheckStatus(status); }

  absl::Status CheckOpen() const override {
    // Ends a watch after its first reply, or it would never return.
    return is_watch_ ? absl::CancelledError("done") : absl::OkStatus();
  }

  const engine::Caller& caller() const override { return caller_; }
  lane::Offer OfferLanes() const override { return {.key = "key"}; }

 private:
  std::deque<std::string_view> requests_;
  engine::Caller caller_;
  bool is_watch_ = false;
};

void Run(std::string_view input) {
  const std::unique_ptr<engine::Engine> engine = StartSmallEngine();
  static const std::vector<rpc::Method> methods = rpc::AllMethods();
  for (int calls = 0; calls < 8 && !input.empty(); ++calls) {
    const rpc::Method& method = methods[TakeByte(input) % methods.size()];
    FakeCall call(input);
    const uint64_t before = engine->Status().generation;
    const absl::Status status = method.serve(*engine, call);
    CheckStatus(status);
    const bool has_committed = status.ok() && method.role == rpc::Role::kUpdate;
    LUTD_CHECK(engine->Status().generation == before + (has_committed ? 1 : 0));
  }
  Must(engine->fault());
  for (const engine::Snapshot last = Must(engine->Read()); const auto& [name, table] : last->tables)
    ReadBack(*table.version);
}

}  // namespace
}  // namespace lutd::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  lutd::test::Run({data, size});
  return 0;
}
