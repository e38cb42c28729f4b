// The PEM files of one end of a TLS connection.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace lutd {

// Their contents. Each is empty if no file was named.
struct TlsFiles {
  // Checks them too. gRPC would say only that it could not start, or that no handshake succeeds.
  static absl::StatusOr<TlsFiles> Read(const std::string& ca_path, const std::string& cert_path,
                                       const std::string& key_path);

  std::string ca;    // Whom this end trusts.
  std::string cert;  // Its own, and any intermediate ones.
  std::string key;
};

}  // namespace lutd
