// The PEM files of one end of a TLS connection.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace lutd {

// The files' contents. Each is empty if no file was named.
struct TlsFiles {
  // Reads the files and checks them, since gRPC would not say what is wrong with one.
  static absl::StatusOr<TlsFiles> Read(const std::string& ca_path, const std::string& cert_path,
                                       const std::string& key_path);

  std::string ca;    // The authorities that this end trusts.
  std::string cert;  // This end's certificate, and any intermediate ones.
  std::string key;
};

}  // namespace lutd
