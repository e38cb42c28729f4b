#include "proto/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "common/read_file.h"

namespace lutd {
namespace {

// Decodes `pem` with OpenSSL's function `read`. Returns null if it holds no such object.
template <class T>
std::unique_ptr<T, void (*)(T*)> Decode(const std::string& pem,
                                        T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                        void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };  // Stops OpenSSL prompting.
  T* const decoded = read(input.get(), nullptr, no_password, nullptr);
  ERR_clear_error();
  return {decoded, release};
}

absl::Status Lacks(const std::string& path, const std::string& what) {
  return absl::FailedPreconditionError(absl::StrCat(Quote(path), " does not hold ", what));
}

}  // namespace

absl::StatusOr<TlsFiles> TlsFiles::Read(const std::string& ca_path, const std::string& cert_path,
                                        const std::string& key_path) {
  TlsFiles files;
  if (!ca_path.empty()) {
    LUTD_ASSIGN_OR_RETURN(files.ca, ReadSmallFile(ca_path));
    if (!Decode(files.ca, PEM_read_bio_X509, X509_free)) return Lacks(ca_path, "a PEM certificate");
  }
  if (cert_path.empty() != key_path.empty()) return Invalid("a certificate goes with its key");
  if (cert_path.empty()) return files;

  LUTD_ASSIGN_OR_RETURN(files.cert, ReadSmallFile(cert_path));
  LUTD_ASSIGN_OR_RETURN(files.key, ReadSmallFile(key_path));
  const auto cert = Decode(files.cert, PEM_read_bio_X509, X509_free);
  const auto key = Decode(files.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!cert) return Lacks(cert_path, "a PEM certificate");
  if (!key) return Lacks(key_path, "a PEM key with no password");
  if (X509_check_private_key(cert.get(), key.get()) == 1) return files;
  ERR_clear_error();
  return Lacks(key_path, "the key of " + Quote(cert_path));
}

}  // namespace lutd
