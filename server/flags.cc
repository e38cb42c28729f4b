#include "server/flags.h"

#include <CLI/CLI.hpp>

#include "absl/time/time.h"
#include "common/quote.h"
#include "lutd/detail/sizes.h"
#include "lutd/limits.h"

namespace lutd {
namespace {

Address ParseAddress(const std::string& text) {
  absl::StatusOr<Address> address = Address::Parse(text);
  if (!address.ok())
    throw CLI::ValidationError("--listen", std::string(address.status().message()));
  return *std::move(address);
}

void AddDuration(CLI::App& app, const std::string& flag, std::chrono::milliseconds& value,
                 const std::string& help) {
  const auto parse = [flag, &value](const std::string& text) {
    absl::Duration duration;
    if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration() ||
        duration > absl::Hours(24)) {
      throw CLI::ValidationError(flag,
                                 Quote(text) + " is not a duration like 500ms or 5s, up to 24h");
    }
    value = absl::ToChronoMilliseconds(duration);
  };
  app.add_option_function<std::string>(flag, parse, help)->type_name("DURATION");
}

void AddSize(CLI::App& app, const std::string& flag, auto& value, uint64_t least,
             const std::string& help) {
  const auto store = [flag, least, &value](uint64_t size) {
    constexpr uint64_t kMost = uint64_t{1} << 50;  // Also catches a negative number.
    if (size < least || size > kMost) {
      throw CLI::ValidationError(flag, "give " + std::to_string(least) + " bytes to 1PiB");
    }
    value = size;
  };
  app.add_option_function<uint64_t>(flag, store, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  std::vector<std::string> listen = {"127.0.0.1:7470"};
  CLI::App app("Keeps lookup tables in a GPU's on-chip memory and serves lookups over gRPC.",
               "lutd");
  app.footer("A SIZE is like 4096, 64MiB or 2GB.\n\nExample:\n  lutd --listen unix:/tmp/lutd.sock");
  app.add_option("--listen", listen,
                 "HOST:PORT or unix:PATH; may be repeated; port 0 picks one [127.0.0.1:7470]")
      ->type_name("ADDR")
      ->allow_extra_args(false);
  app.add_option("--backend", flags.backend, "auto takes the GPU if it can, else the CPU [auto]")
      ->check(CLI::IsMember({"auto", "cuda", "host"}));
  app.add_option("--placement", flags.placement, "per-sm never spreads a table over SMs [auto]")
      ->check(CLI::IsMember({"auto", "per-sm"}));
  app.add_option("--device", flags.device, "Which GPU to use [0]")
      ->check(CLI::Range(0, 1023).description(""));
  app.add_flag("--insecure", flags.insecure,
               "Allow addresses beyond loopback, where anyone may read and change tables");
  AddDuration(app, "--drain-timeout", flags.drain_timeout,
              "How long calls may go on after SIGTERM [5s]");
  AddSize(app, "--max-table-bytes", flags.engine.max_table_bytes, 1,
          "All tables together [3/4 of the GPU's free memory, or half of the host's]");
  AddSize(app, "--max-inflight-bytes", flags.engine.max_inflight_bytes, 16 * kMiB,
          "Indices and rows of all requests being served; pinned at the start [256MiB]");
  AddSize(app, "--max-read-bytes", flags.engine.max_read_bytes, 4 * kMaxRowBytes,
          "Table bytes that one request may read [4GiB]");

  try {
    app.parse(argc, argv);
    for (const std::string& text : listen) flags.listen.push_back(ParseAddress(text));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitStatus;
  }
  return flags;
}

}  // namespace lutd
