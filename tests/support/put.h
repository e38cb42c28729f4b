// Putting one table through the engine and reading it back, without a server.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "common/macros.h"
#include "server/engine/engine.h"
#include "tests/support/must.h"

namespace lutd::test {

// All but the commit.
inline absl::StatusOr<engine::Transaction> UploadTable(engine::Engine& engine,
                                                       const engine::PutSpec& put,
                                                       std::span<const std::byte> bytes) {
  engine::Transaction transaction = engine.Begin();
  LUTD_RETURN_IF_ERROR(transaction.Put(put));
  LUTD_RETURN_IF_ERROR(transaction.Append(bytes));
  return transaction;
}

inline absl::StatusOr<uint64_t> PutTable(engine::Engine& engine, const engine::PutSpec& put,
                                         std::span<const std::byte> bytes) {
  LUTD_ASSIGN_OR_RETURN(engine::Transaction transaction, UploadTable(engine, put, bytes));
  return engine.Commit(std::move(transaction));
}

inline Tensor ReadBack(const store::TableData& table) {
  Tensor tensor{table.header().spec, {}};
  Must(table.ForEachChunk([&](uint64_t /*offset*/, std::span<const std::byte> bytes) {
    tensor.bytes.insert(tensor.bytes.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }));
  return tensor;
}

}  // namespace lutd::test
