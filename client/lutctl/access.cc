#include "client/lutctl/access.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/macros.h"
#include "common/read_file.h"

namespace lutd::lutctl {

absl::StatusOr<ClientOptions> Access::ToOptions() const {
  ClientOptions options;
  if (use_tls || !(tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty()) {
    options.tls = tls;
  }
  if (token_file) {
    LUTD_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(*token_file));
    options.token =
        std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")));
  } else if (const char* const token = std::getenv("LUTD_TOKEN");
             token != nullptr && *token != '\0') {
    options.token = token;
  }
  return options;
}

}  // namespace lutd::lutctl
