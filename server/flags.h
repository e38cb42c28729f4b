// The daemon's command line.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "server/engine/engine.h"
#include "server/rpc/admission/admission.h"
#include "server/rpc/transport/address.h"
#include "server/store/sql_store.h"

namespace lutd::server {

inline constexpr int kUsageExitStatus = 2;

struct Flags {
  std::vector<rpc::Address> listen;
  std::string backend = "auto";
  std::string placement = "auto";
  int device = 0;
  bool insecure = false;
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(5);
  bool in_memory = false;  // Also for a throwaway daemon.
  std::string data_dir;    // Each path is empty if it is not given.
  std::string store_url;   // May hold a password.
  store::SqlOptions store;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string tokens;
  std::optional<rpc::Address> metrics;
  engine::EngineOptions engine;
  rpc::Bounds bounds;
};

// Returns the flags, or an exit status after printing help or an error. Blanks any password in
// `argv`, where `ps` would show it.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace lutd::server
