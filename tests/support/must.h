// Turns an error into an exception, which GoogleTest reports as the test's failure.
#pragma once

#include <stdexcept>
#include <utility>

#include "absl/status/statusor.h"

namespace lutd::test {

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <class T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace lutd::test
