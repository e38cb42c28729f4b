// What the fuzzers of the daemon share.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <string_view>

#include "kernels/backend/host/host_backend.h"
#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/engine_calls.h"

namespace lutd::test {

inline std::string_view Take(std::string_view& input, size_t size) {
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(taken.size());
  return taken;
}

inline uint8_t TakeByte(std::string_view& input) { return input.empty() ? 0 : Take(input, 1)[0]; }

// Checks that the code is one that a client may cause, and that the message is printable ASCII.
inline void CheckStatus(const absl::Status& status) {
  using enum absl::StatusCode;
  constexpr std::array kExpected = {
      kOk,       kInvalidArgument,    kOutOfRange,        kNotFound,
      kAborted,  kFailedPrecondition, kResourceExhausted, kUnavailable,
      kCancelled};
  LUTD_CHECK(std::ranges::count(kExpected, status.code()) == 1);
  LUTD_CHECK(std::ranges::all_of(status.message(), [](char c) { return c >= ' ' && c <= '~'; }));
}

// The engine has the tables "t" and "g", and "k", which has keys, a default and quantised rows.
inline std::unique_ptr<engine::Engine> StartSmallEngine() {
  auto engine = StartEngine(
      backend::MakeHostBackend({.blocks = 2, .max_cluster_size = 2, .shared_bytes = 12 * kKiB}),
      {.max_table_bytes = 64 * kKiB,
       .max_inflight_bytes = 64 * kKiB,
       .max_read_bytes = kMiB,
       .max_shared_bytes = kMiB},
      store::MakeMemoryStore({.versions = 3}));
  std::array<float, 24> values{};
  std::iota(values.begin(), values.end(), 0);
  const Grid cube{{{}, {}, {Knots{0, 2}}}};
  Must(PutTable(*engine, {"t", {DType::kFloat32, {12, 2}}}, ViewOf(values).bytes));
  Must(PutTable(*engine, {.name = "g", .spec = {DType::kFloat32, {2, 2, 2, 3}}, .grid = cube},
                ViewOf(values).bytes));
  const Schema schema{DType::kInt32, true, Quantization::kInt8};
  Must(PutTable(*engine, {.name = "k", .spec = {DType::kUint8, {5, 12}}, .schema = schema},
                ViewOf(std::span(values).first(23)).bytes));
  return engine;
}

}  // namespace lutd::test
