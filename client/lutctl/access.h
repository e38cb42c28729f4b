// lutctl's options for TLS and for its token.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lutd/client.h"

namespace lutd::lutctl {

struct Access {
  // The token comes from its file or from LUTD_TOKEN. No flag takes it, since `ps` would show it.
  absl::StatusOr<ClientOptions> ToOptions() const;

  bool use_tls = false;  // Setting any member of `tls` implies it.
  TlsOptions tls;
  std::optional<std::string> token_file;
};

}  // namespace lutd::lutctl
