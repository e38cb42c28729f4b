// An input stream whose bytes come from a function.
#pragma once

#include <cstddef>
#include <functional>
#include <istream>
#include <span>
#include <streambuf>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/sizes.h"

namespace lutd::formats {

// NOLINTNEXTLINE(misc-multiple-inheritance): it is its own buffer.
class PieceStream : private std::streambuf, public std::istream {
 public:
  // Fills the start of its argument, and returns with how many bytes. 0 is the end.
  using Fill = std::function<absl::StatusOr<size_t>(std::span<char>)>;

  explicit PieceStream(Fill fill) : std::istream(this), fill_(std::move(fill)) {}

  // An error ends the stream, so look here before blaming what was read.
  const absl::Status& status() const { return status_; }

 private:
  int underflow() override {
    if (!status_.ok()) return EOF;
    const absl::StatusOr<size_t> size = fill_(piece_);
    status_ = size.status();
    if (size.value_or(0) == 0) return EOF;
    setg(piece_.data(), piece_.data(), piece_.data() + *size);
    return static_cast<unsigned char>(piece_[0]);
  }

  Fill fill_;
  std::vector<char> piece_ = std::vector<char>(16 * kKiB);
  absl::Status status_;
};

}  // namespace lutd::formats
