#include "server/store/chunk_index.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "common/crc32.h"
#include "common/macros.h"

namespace lutd::store {
namespace {

// A node is stored as the id and the CRC-32 of each of its chunks, little-endian.
constexpr size_t kRefBytes = sizeof(ChunkRef::id) + sizeof(ChunkRef::crc32);
constexpr uint64_t kNodeSpanBytes = kChunksPerNode * kStoredChunkBytes;
static_assert(std::endian::native == std::endian::little);
static_assert(kChunksPerNode * kRefBytes <= kStoredChunkBytes, "a node is one chunk");
static_assert(kNodeSpanBytes % Extent::kMaxBytes == 0, "an extent lies in one node");

std::vector<std::byte> EncodeNode(const ChunkRefs& node) {
  std::vector<std::byte> bytes(node.size() * kRefBytes);
  for (std::byte* to = bytes.data(); const auto& [id, crc32] : node) {
    std::memcpy(to, &id, sizeof id);
    std::memcpy(to + sizeof id, &crc32, sizeof crc32);
    to += kRefBytes;
  }
  return bytes;
}

absl::StatusOr<ChunkRefs> ReadNode(Database& db, const std::string& name, const ChunkRef& ref) {
  LUTD_ASSIGN_OR_RETURN(const std::string bytes, ReadChunks(db, name, {&ref, 1}));
  ChunkRefs node(bytes.size() / kRefBytes);
  for (const char* from = bytes.data(); auto& [id, crc32] : node) {
    std::memcpy(&id, from, sizeof id);
    std::memcpy(&crc32, from + sizeof id, sizeof crc32);
    from += kRefBytes;
  }
  return node;
}

uint64_t ChunksInNode(size_t place, uint64_t table_bytes) {
  return std::min(kChunksPerNode, CeilDiv(table_bytes, kStoredChunkBytes) - place * kChunksPerNode);
}

bool HasNode(const IndexRoot& root, size_t place, const ChunkRef& ref) {
  return place < root.nodes.size() && root.nodes[place] == ref;
}

// The distinct nodes that the versions have at one place, by id.
std::map<uint64_t, ChunkRef> NodesAt(size_t place, std::span<const IndexRoot> roots) {
  std::map<uint64_t, ChunkRef> nodes;
  for (const IndexRoot& root : roots) {
    if (place < root.nodes.size()) nodes[root.nodes[place].id] = root.nodes[place];
  }
  return nodes;
}

}  // namespace

std::span<const ChunkRef> ChunkIndex::ChunksOf(const Extent& extent) const {
  const size_t place = extent.offset / kNodeSpanBytes;
  if (place >= nodes.size()) return {};
  std::span<const ChunkRef> refs = *nodes[place];
  refs = refs.subspan(std::min(refs.size(), extent.offset % kNodeSpanBytes / kStoredChunkBytes));
  return refs.first(std::min(refs.size(), CeilDiv(extent.size_bytes, kStoredChunkBytes)));
}

uint32_t ChunkIndex::Crc32OfData(uint64_t table_bytes) const {
  uint32_t crc32 = 0;
  for (const auto& node : nodes) {
    for (const ChunkRef& chunk : *node) {
      const uint64_t chunk_bytes = std::min(table_bytes, kStoredChunkBytes);
      crc32 = JoinCrc32(crc32, chunk.crc32, chunk_bytes);
      table_bytes -= chunk_bytes;
    }
  }
  return crc32;
}

Extents ChunkIndex::DifferencesFrom(const ChunkIndex& other, uint64_t table_bytes) const {
  Extents differences;
  for (size_t place = 0; place < nodes.size(); ++place) {
    if (HasNode(other.root, place, root.nodes[place])) continue;
    const std::span<const ChunkRef> theirs =
        other.ChunksOf({place * kNodeSpanBytes, kNodeSpanBytes});
    for (size_t i = 0; i < nodes[place]->size(); ++i) {
      if (i < theirs.size() && theirs[i] == (*nodes[place])[i]) continue;
      const uint64_t offset = place * kNodeSpanBytes + i * kStoredChunkBytes;
      differences.Cover(offset, offset + 1, table_bytes);
    }
  }
  return differences;
}

absl::StatusOr<ChunkIndex> ReadIndex(Database& db, const std::string& name, const IndexRoot& root,
                                     uint64_t table_bytes, const ChunkIndex& known) {
  absl::Status misfit = absl::DataLossError("its index is damaged: it does not fit its shape");
  if (root.nodes.size() != CeilDiv(table_bytes, kNodeSpanBytes)) return misfit;
  ChunkIndex index{root};
  for (size_t place = 0; place < root.nodes.size(); ++place) {
    if (HasNode(known.root, place, root.nodes[place])) {
      index.nodes.push_back(known.nodes[place]);
    } else {
      LUTD_ASSIGN_OR_RETURN(ChunkRefs node, ReadNode(db, name, root.nodes[place]));
      index.nodes.push_back(std::make_shared<ChunkRefs>(std::move(node)));
    }
    if (index.nodes.back()->size() != ChunksInNode(place, table_bytes)) return misfit;
  }
  return index;
}

absl::StatusOr<ChunkIndex> WriteIndex(ChunkWriter& writer, const std::string& name,
                                      const TableData& data, const Extents& extents,
                                      const ChunkIndex& before) {
  std::map<size_t, ChunkRefs> changed;  // Nodes, by place.
  LUTD_RETURN_IF_ERROR(data.ForEach(extents, [&](uint64_t offset, std::span<std::byte> bytes) {
    const auto refs = writer.Write(name, bytes, before.ChunksOf({offset, bytes.size()}));
    if (!refs.ok()) return refs.status();
    const size_t place = offset / kNodeSpanBytes;
    ChunkRefs& node = changed[place];
    if (node.empty() && place < before.nodes.size()) node = *before.nodes[place];
    node.resize(ChunksInNode(place, data.size_bytes()));
    std::ranges::copy(*refs, &node[offset % kNodeSpanBytes / kStoredChunkBytes]);
    return absl::OkStatus();
  }));

  ChunkIndex index = before;
  index.nodes.resize(CeilDiv(data.size_bytes(), kNodeSpanBytes));
  index.root.nodes.resize(index.nodes.size());
  for (auto& [place, node] : changed) {
    ChunkRef& ref = index.root.nodes[place];
    LUTD_ASSIGN_OR_RETURN(const ChunkRefs written, writer.Write(name, EncodeNode(node), {&ref, 1}));
    ref = written.front();
    index.nodes[place] = std::make_shared<ChunkRefs>(std::move(node));
  }
  return index;
}

// Versions share a chunk only at the same place, so each place is settled by itself.
absl::StatusOr<std::vector<uint64_t>> ChunksOnlyIn(Database& db, const std::string& name,
                                                   std::span<const IndexRoot> dropped,
                                                   std::span<const IndexRoot> kept) {
  std::set<uint64_t> grids;
  for (const IndexRoot& root : dropped) {
    for (const ChunkRef& chunk : root.grid) grids.insert(chunk.id);
  }
  for (const IndexRoot& root : kept) {
    for (const ChunkRef& chunk : root.grid) grids.erase(chunk.id);
  }
  std::vector<uint64_t> ids(grids.begin(), grids.end());

  for (size_t place = 0;; ++place) {
    std::map<uint64_t, ChunkRef> going = NodesAt(place, dropped);
    if (going.empty()) return ids;
    const std::map<uint64_t, ChunkRef> staying = NodesAt(place, kept);
    std::erase_if(going, [&](const auto& node) { return staying.contains(node.first); });
    if (going.empty()) continue;

    std::unordered_set<uint64_t> needed;
    uint64_t first_safe_id = 0;  // A node is written after its chunks, so it lists only lower ids.
    for (const auto& [id, ref] : staying) {
      const absl::StatusOr<ChunkRefs> node = ReadNode(db, name, ref);
      if (absl::IsDataLoss(node.status())) {
        first_safe_id = id;
        continue;
      }
      LUTD_RETURN_IF_ERROR(node.status());
      for (const ChunkRef& chunk : *node) needed.insert(chunk.id);
    }
    for (const auto& [id, ref] : going) {
      ids.push_back(id);
      const absl::StatusOr<ChunkRefs> node = ReadNode(db, name, ref);
      if (absl::IsDataLoss(node.status())) continue;
      LUTD_RETURN_IF_ERROR(node.status());
      for (const ChunkRef& chunk : *node) {
        if (chunk.id >= first_safe_id && !needed.contains(chunk.id)) ids.push_back(chunk.id);
      }
    }
  }
}

}  // namespace lutd::store
