// How lutctl proves who it is, and whom it trusts.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lutd/client.h"

namespace lutd {

struct Access {
  // The token comes from its file or from LUTD_TOKEN. On a command line, every user could see it.
  absl::StatusOr<ClientOptions> ToOptions() const;

  bool use_tls = false;  // Any of `tls` implies it.
  TlsOptions tls;
  std::optional<std::string> token_file;
};

}  // namespace lutd
