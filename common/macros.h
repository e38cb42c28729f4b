// Error handling: a status for bad input, a crash with a message for a bug.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <utility>

#define LUTD_CHECK(condition)                                                   \
  do {                                                                          \
    if (!(condition)) {                                                         \
      std::fprintf(stderr, "%s:%d: bug: %s\n", __FILE__, __LINE__, #condition); \
      std::abort();                                                             \
    }                                                                           \
  } while (false)

// For an expression of type absl::Status.
#define LUTD_RETURN_IF_ERROR(...)                                                \
  do {                                                                           \
    if (auto lutd_status = (__VA_ARGS__); !lutd_status.ok()) return lutd_status; \
  } while (false)

// For an expression of type absl::StatusOr. `target` may be a declaration.
#define LUTD_ASSIGN_OR_RETURN(target, ...) \
  LUTD_ASSIGN_OR_RETURN_VIA(LUTD_JOIN(lutd_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): declarations cannot be parenthesised.
#define LUTD_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return result.status();            \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define LUTD_JOIN(a, b) LUTD_JOIN_EXPANDED(a, b)
#define LUTD_JOIN_EXPANDED(a, b) a##b
