// Short forms of the engine's calls, for tests and benchmarks that use it without a server.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "common/macros.h"
#include "server/engine/engine.h"
#include "server/store/memory_store.h"
#include "tests/support/must.h"

namespace lutd::test {

inline std::unique_ptr<engine::Engine> StartEngine(
    std::unique_ptr<backend::Backend> backend, const engine::EngineOptions& options = {},
    std::unique_ptr<store::Store> store = store::MakeMemoryStore()) {
  return Must(engine::Engine::Start(std::move(backend), std::move(store), options));
}

// Commits a transaction to which `add` has added the changes.
absl::Status Commit(engine::Engine& engine, const auto& add) {
  engine::Transaction transaction = engine.Begin();
  LUTD_RETURN_IF_ERROR(add(transaction));
  return engine.Commit(std::move(transaction)).status();
}

// Does all of a put but the commit.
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

inline absl::StatusOr<uint64_t> PutTable(engine::Engine& engine, const std::string& name,
                                         const TensorView& table) {
  return PutTable(engine, {name, table.spec}, table.bytes);
}

inline void DeleteTable(engine::Engine& engine, const std::string& name) {
  Must(Commit(engine, [&](auto& change) { return change.Delete(name); }));
}

inline absl::StatusOr<engine::Reply> LookUp(engine::Engine& engine, LookupRequest request,
                                            const Consistency& consistency = {}) {
  const engine::LookupSpec lookup(std::move(request));
  return engine.Lookup({&lookup, 1}, consistency);
}

// A copy of the first result.
inline absl::StatusOr<Tensor> ResultOf(const absl::StatusOr<engine::Reply>& reply) {
  if (!reply.ok()) return reply.status();
  const auto& [spec, bytes] = reply->results[0];
  return Tensor{spec, {bytes.begin(), bytes.end()}};
}

inline auto CurrentVersion(const engine::Engine& engine, const std::string& name) {
  return Must(Must(engine.Read())->Find(name))->version;
}

inline Tensor ReadBack(const store::TableData& table) {
  Tensor tensor{table.header().spec, {}};
  Must(table.ForEach(store::Extents::All(table.size_bytes()),
                     [&](uint64_t /*offset*/, std::span<const std::byte> bytes) {
                       tensor.bytes.insert(tensor.bytes.end(), bytes.begin(), bytes.end());
                       return absl::OkStatus();
                     }));
  return tensor;
}

}  // namespace lutd::test
