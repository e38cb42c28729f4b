// Assertions on statuses and tensors, and where the public test files are.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"
#include "tests/support/must.h"

namespace lutd::test {

using enum absl::StatusCode;

inline testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                                      const std::string& text = "") {
  if (status.code() == code && std::string(status.message()).find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "wanted " << absl::StatusCodeToString(code) << " with \""
                                     << text << "\", got " << status;
}

template <class T>
testing::AssertionResult Fails(const absl::StatusOr<T>& result, absl::StatusCode code,
                               const std::string& text = "") {
  return Fails(result.status(), code, text);
}

// For Tensors and TensorViews.
testing::AssertionResult Same(const auto& actual, const auto& expected) {
  if (actual.spec != expected.spec || actual.bytes.size() != expected.bytes.size()) {
    return testing::AssertionFailure()
           << "got " << ToString(actual.spec) << " in " << actual.bytes.size() << " bytes, wanted "
           << ToString(expected.spec);
  }
  // memcmp is fast even in a build that is not optimised, where mismatch is not.
  if (actual.bytes.empty() ||
      std::memcmp(actual.bytes.data(), expected.bytes.data(), actual.bytes.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto wrong = std::ranges::mismatch(actual.bytes, expected.bytes).in1;
  return testing::AssertionFailure()
         << ToString(actual.spec) << " differs at byte " << wrong - actual.bytes.begin();
}

// Gives the condition half a minute to come true.
bool Eventually(const auto& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// The folder `name` of the public test files, which may be absent.
inline std::filesystem::path DataFolder(const char* name) {
  const char* const root = std::getenv("LUTD_TEST_DATA");
  return std::filesystem::path(root != nullptr ? root : "../shared/data") / name;
}

}  // namespace lutd::test
