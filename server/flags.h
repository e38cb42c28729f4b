// The daemon's command line.
#pragma once

#include <chrono>
#include <string>
#include <variant>
#include <vector>

#include "server/engine/engine.h"
#include "server/rpc/address.h"

namespace lutd {

inline constexpr int kUsageExitStatus = 2;

struct Flags {
  std::vector<Address> listen;
  std::string backend = "auto";
  std::string placement = "auto";
  int device = 0;
  bool insecure = false;
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(5);
  EngineOptions engine;
};

// Returns the flags, or an exit status after printing help or an error.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace lutd
