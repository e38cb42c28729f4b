#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/errors.h"
#include "common/sizes.h"
#include "lutd/limits.h"

namespace lutd::server {
namespace {

rpc::Address ParseAddress(const std::string& flag, const std::string& text) {
  absl::StatusOr<rpc::Address> address = rpc::Address::Parse(text);
  if (!address.ok()) throw CLI::ValidationError(flag, std::string(address.status().message()));
  return *std::move(address);
}

// As Abseil reads one, or with a number of days in front: 7d, 1d12h.
std::optional<absl::Duration> ParseDuration(const std::string& text) {
  const size_t unit = text.find('d');
  double days = 0;
  if (unit != std::string::npos && !absl::SimpleAtod(text.substr(0, unit), &days))
    return std::nullopt;
  const std::string rest = unit == std::string::npos ? text : text.substr(unit + 1);
  absl::Duration duration;
  const bool is_days_alone = unit != std::string::npos && rest.empty();
  if (!is_days_alone && !absl::ParseDuration(rest, &duration)) return std::nullopt;
  return absl::Hours(24) * days + duration;
}

CLI::Option* AddDuration(CLI::App& app, const std::string& flag, auto& value, absl::Duration least,
                         const std::string& help, int most_days = 1) {
  const auto parse = [flag, least, most_days, &value](const std::string& text) {
    const std::optional<absl::Duration> duration = ParseDuration(text);
    if (!duration || *duration < least || *duration > absl::Hours(24) * most_days) {
      throw CLI::ValidationError(
          flag, absl::StrCat(Quote(text), " is not a duration like 500ms or 5s, from ",
                             absl::FormatDuration(least), " up to ", most_days, "d"));
    }
    value = absl::ToChronoMilliseconds(*duration);
  };
  return app.add_option_function<std::string>(flag, parse, help)->type_name("DURATION");
}

// An empty path, as from a variable that is not set, must not switch the feature off.
CLI::Option* AddPath(CLI::App& app, const std::string& flag, std::string& value, const char* type,
                     const std::string& help) {
  return app.add_option(flag, value, help)->type_name(type)->check([](const std::string& path) {
    return path.empty() ? "the value is empty" : "";
  });
}

void AddCount(CLI::App& app, const std::string& flag, uint32_t& value, uint32_t most,
              const std::string& help, uint32_t least = 1) {
  app.add_option(flag, value, help + " [" + std::to_string(value) + "]")
      ->type_name("N")
      ->check(CLI::Range(least, most).description(""));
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

void AddStorage(CLI::App& app, Flags& flags) {
  CLI::Option* const data_dir = AddPath(app, "--data-dir", flags.data_dir, "DIR",
                                        "Keep tables there [$STATE_DIRECTORY, or else "
                                        "$XDG_STATE_HOME/lutd, or else ~/.local/state/lutd]");
  CLI::Option* const url =
      AddPath(app, "--store", flags.store_url, "URL",
              "Keep tables in PostgreSQL, with other replicas: postgresql://USER@HOST/DATABASE")
          ->excludes(data_dir);
  CLI::Option* const in_memory =
      app.add_flag("--in-memory", flags.in_memory,
                   "Keep tables only until the daemon ends; the default if the first port is 0")
          ->excludes(data_dir, url);
  app.add_option(
         "--keep-versions", flags.store.keep_versions,
         "A table's newest versions to keep, and as many of its puts [4, or more if last given]")
      ->type_name("N")
      ->check(CLI::Range(1, 100).description(""));
  AddDuration(app, "--keep-deleted", flags.store.keep_deleted, absl::ZeroDuration(),
              "How long a rollback can bring back a deleted table [7d, or more if last given]",
              /*most_days=*/3650);
  app.add_flag("--recover", flags.store.recover,
               "After a restore or damage: set damaged versions aside, and take a new catalog id")
      ->excludes(in_memory);
}

// Overwrites the password of a URL, whether that is before its host or among its options.
void BlankPasswords(char* argument) {
  const std::string text = argument;
  const size_t scheme = text.find("://");
  if (scheme == std::string::npos) return;
  const auto blank = [&](size_t first, size_t end) {
    for (size_t i = first; i < std::min(end, text.size()); ++i) argument[i] = '*';
  };
  const size_t colon = text.find(':', scheme + 1);
  const size_t at = text.rfind('@');
  if (at != std::string::npos && colon < at) blank(colon + 1, at);
  constexpr std::string_view kKey = "password=";  // Also ends sslpassword.
  for (size_t key = text.find(kKey); key != std::string::npos; key = text.find(kKey, key + 1)) {
    blank(key + kKey.size(), text.find('&', key));
  }
}

void AddAccess(CLI::App& app, Flags& flags) {
  CLI::Option* const cert =
      AddPath(app, "--tls-cert", flags.tls_cert, "FILE", "Serve TLS, with this PEM certificate");
  CLI::Option* const key =
      AddPath(app, "--tls-key", flags.tls_key, "FILE", "The certificate's key");
  cert->needs(key);
  key->needs(cert);
  AddPath(app, "--tls-client-ca", flags.tls_client_ca, "FILE",
          "Admit only clients with a certificate from this authority")
      ->needs(cert);
  AddPath(app, "--tokens", flags.tokens, "FILE",
          "Admit only bearer tokens on its lines: `lookup TOKEN` or `update TOKEN`");
  app.add_flag("--insecure", flags.insecure,
               "Allow addresses beyond loopback without both TLS and a way to authenticate");
}

void AddBounds(CLI::App& app, Flags& flags) {
  AddSize(app, "--max-table-bytes", flags.engine.max_table_bytes, 1,
          "All tables together [3/4 of the GPU's free memory, or half of the host's]");
  AddSize(app, "--max-inflight-bytes", flags.engine.max_inflight_bytes, 16 * kMiB,
          "Indices and rows of all requests being served; pinned at the start [256MiB]");
  AddSize(app, "--max-read-bytes", flags.engine.max_read_bytes, 4 * kMaxRowBytes,
          "Table bytes that one request may read [4GiB]");
  AddSize(app, "--max-shared-bytes", flags.engine.max_shared_bytes, 0,
          "Host memory shared with local clients, and pinned [2GiB]");
  AddSize(app, "--max-device-buffer-bytes", flags.engine.max_device_buffer_bytes, 0,
          "GPU memory shared with local clients [1/4 of what is free]");
  AddCount(app, "--max-lanes", flags.bounds.lanes, 4096,
           "One for each local client, and one for each of its threads; 0 leaves them gRPC", 0);
  AddCount(app, "--max-connections", flags.bounds.connections, 65536, "Open at once");
  AddCount(app, "--max-calls", flags.bounds.calls, 4096,
           "That read, other than streams; and as many updates");
  AddCount(app, "--max-streams", flags.bounds.streams, 4096, "Streams of lookups, and watches");
  AddCount(app, "--max-uploads", flags.bounds.uploads, 4096, "Updates that are read at once");
  AddDuration(app, "--client-timeout", flags.bounds.client_timeout, absl::Seconds(1),
              "How long a client may stall in the middle of a call [30s]");
  AddDuration(app, "--stall-timeout", flags.engine.stall_timeout, absl::Milliseconds(500),
              "How long the device may make no progress before the daemon exits [10s]");
  AddDuration(app, "--drain-timeout", flags.drain_timeout, absl::ZeroDuration(),
              "How long calls may go on after SIGTERM [5s]");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  std::vector<std::string> listen = {"127.0.0.1:7470"};
  CLI::App app("Keeps lookup tables in a GPU's on-chip memory and serves lookups over gRPC.",
               "lutd");
  app.footer("A SIZE is like 4096, 64MiB or 2GB.\n\nExample:\n  lutd --listen unix:/tmp/lutd.sock");
  app.set_version_flag("--version", "lutd " LUTD_VERSION);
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
  AddDuration(
      app, "--park-after", flags.engine.park_after, absl::Milliseconds(1),
      "Leave the GPU after this long with no lookup, or never [when another process wants it]",
      /*most_days=*/3650)
      ->transform([](const std::string& text) { return text == "never" ? "3650d" : text; });
  std::optional<std::string> metrics;
  app.add_option("--metrics", metrics, "Serve Prometheus's /metrics on HOST:PORT, over plain HTTP")
      ->type_name("ADDR");
  AddStorage(app, flags);
  AddAccess(app, flags);
  AddBounds(app, flags);

  // CLI11 repeats unknown arguments. A URL after a mistyped --store may hold a password.
  app.failure_message([](const CLI::App* parser, const CLI::Error& error) {
    std::string text = CLI::FailureMessage::simple(parser, error);
    for (const char* const scheme : {"postgresql://", "postgres://"}) {
      if (const size_t url = text.find(scheme); url != std::string::npos) {
        text = text.substr(0, url) + scheme + "...\n";
      }
    }
    return text;
  });

  try {
    app.parse(argc, argv);
    std::for_each_n(argv, argc, BlankPasswords);
    for (const std::string& text : listen) flags.listen.push_back(ParseAddress("--listen", text));
    if (metrics) flags.metrics = ParseAddress("--metrics", *metrics);
    if (flags.metrics && flags.metrics->is_unix())
      throw CLI::ValidationError("--metrics", "use HOST:PORT");
    const rpc::Address& first = flags.listen.front();
    if (!first.is_unix() && first.port == 0 && flags.data_dir.empty() && flags.store_url.empty()) {
      if (flags.store.recover)
        throw CLI::RequiresError("--recover with port 0", "--data-dir or --store");
      flags.in_memory = true;
    }
    flags.bounds.inflight_bytes = flags.engine.max_inflight_bytes;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitStatus;
  }
  return flags;
}

}  // namespace lutd::server
