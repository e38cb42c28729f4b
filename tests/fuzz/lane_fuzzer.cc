// Acts as a client that has been admitted to a lane, on an engine with a few tables.
//
// An input is a sequence of messages, each after a byte for its length.
#include <sys/socket.h>

#include <array>
#include <string>
#include <string_view>

#include "server/lane/lanes.h"
#include "tests/fuzz/small_daemon.h"

namespace lutd::test {
namespace {

void Run(std::string_view input) {
  const std::unique_ptr<engine::Engine> engine = StartSmallEngine();
  const auto is_key = [](const std::string& key) { return key == "key"; };
  const auto answer = [](const std::string& question) { return question; };
  lane::server::Lanes lanes(*engine, {is_key, answer, 1, std::chrono::seconds(5)});
  lanes.Open([](absl::StatusCode /*code*/, auto /*time*/) {});
  std::array<int, 2> fds{};
  LUTD_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds.data()) == 0);
  lanes.Serve(FileDescriptor(fds[0]));
  lane::Link link(FileDescriptor{fds[1]}, lane::End::kClient);
  Must(link.Send(lane::Challenge{}, lane::Link::kNever));
  Must(link.Send(lane::Hello{.key = "key", .session = std::string(32, 's'), .segment_bytes = 1},
                 lane::Link::kNever));

  lane::Message message;
  for (int count = 0; count < 8 && !input.empty(); ++count) {
    const std::string_view bytes = Take(input, TakeByte(input));
    if (!Decode(std::as_bytes(std::span(bytes)), message)) continue;
    if (!link.Send(message, lane::Link::kNever).ok()) break;
  }
  link.Shutdown(SHUT_WR);
  while (link.Receive(message, lane::Link::kNever).ok()) {
    if (const auto* const failure = std::get_if<lane::Failure>(&message)) {
      CheckStatus({static_cast<absl::StatusCode>(failure->code), failure->message});
    }
  }
  lanes.Close(lane::Link::kNever);
  Must(engine->fault());
  LUTD_CHECK(engine->Stats().shared_bytes == 0);
}

}  // namespace
}  // namespace lutd::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  lutd::test::Run({data, size});
  return 0;
}
