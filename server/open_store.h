// Opens the store that the daemon's flags ask for.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/flags.h"
#include "server/store/store.h"

namespace lutd::server {

// With --recover it repairs the tables too. An error says what to do.
absl::StatusOr<std::unique_ptr<store::Store>> OpenStore(const Flags& flags);

// For messages about a store that is not in memory. Never the URL, which may hold a password.
std::string NameOfStore(const Flags& flags);

}  // namespace lutd::server
