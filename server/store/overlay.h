// A version in the store in memory: a master, under the chunks in which the version differs from
// it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/table_data.h"

namespace lutd::store {

class Overlay final : public TableData {
 public:
  // Copies in host memory, by offset. Overlays share them.
  using Chunks = std::map<uint64_t, std::shared_ptr<const std::vector<std::byte>>>;

  static absl::StatusOr<Chunks> CopyChunks(const TableData& data, const Extents& extents) {
    Chunks chunks;
    LUTD_RETURN_IF_ERROR(data.ForEach(extents, [&](uint64_t offset, std::span<std::byte> bytes) {
      for (uint64_t done = 0; done < bytes.size(); done += kStoredChunkBytes) {
        const auto chunk = bytes.subspan(done, std::min(kStoredChunkBytes, bytes.size() - done));
        chunks[offset + done] =
            std::make_shared<std::vector<std::byte>>(chunk.begin(), chunk.end());
      }
      return absl::OkStatus();
    }));
    return chunks;
  }

  explicit Overlay(std::shared_ptr<const TableData> master)
      : master_(std::move(master)), crc32_(master_->crc32()) {}

  // Moves onto another master with the same header. `replaced` are the chunks of the old master
  // that the new one lacks.
  void Rebase(std::shared_ptr<const TableData> master, const Chunks& replaced) {
    master_ = std::move(master);
    chunks_.insert(replaced.begin(), replaced.end());
  }

  // The master itself if there is no difference, and otherwise a copy of this overlay.
  Contents ToContents() const {
    if (chunks_.empty()) return {master_};
    Contents contents{.data = std::make_shared<Overlay>(*this), .base = master_};
    for (const auto& [offset, chunk] : chunks_) {
      contents.differences.Cover(offset, offset + chunk->size(), size_bytes());
    }
    return contents;
  }

  const TableData* master() const { return master_.get(); }
  uint64_t host_bytes() const { return chunks_.size() * kStoredChunkBytes; }

  const TableHeader& header() const override { return master_->header(); }
  uint32_t crc32() const override { return crc32_; }

  absl::Status Read(uint64_t offset, std::span<std::byte> into) const override {
    LUTD_RETURN_IF_ERROR(master_->Read(offset, into));
    const auto end = chunks_.lower_bound(offset + into.size());
    for (auto chunk = chunks_.lower_bound(offset); chunk != end; ++chunk) {
      std::ranges::copy(*chunk->second, &into[chunk->first - offset]);
    }
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<const TableData> master_;
  uint32_t crc32_;
  Chunks chunks_;
};

}  // namespace lutd::store
