#include "server/engine/placement.h"

#include <algorithm>
#include <functional>

#include "kernels/table_ref.h"

namespace lutd {
namespace {

// A table that is small enough to go on chip.
struct Candidate {
  uint32_t span() const { return 1U << resident.span_log2; }
  bool is_placed() const { return copies.residency.copies != 0; }

  Resident resident;
  uint32_t share_bytes;
  Plan::Copies copies = {};
  // Room only ever shrinks, so the blocks before this one need no second look.
  uint32_t next_block = 0;
};

std::vector<Candidate> FindCandidates(const Chip& chip, std::span<const TableVersion> tables) {
  std::vector<Candidate> candidates;
  for (const TableVersion& table : tables) {
    const uint64_t size_bytes = table.rows * table.row_bytes;
    for (uint32_t span_log2 = 0; size_bytes != 0 && span_log2 < chip.blocks.size(); ++span_log2) {
      const uint64_t share_bytes = ShareBytes(size_bytes, span_log2);
      if (share_bytes > chip.table_bytes_per_block) continue;
      candidates.push_back(
          {{table.id, table.master, static_cast<uint32_t>(size_bytes), /*offset=*/0, span_log2},
           static_cast<uint32_t>(share_bytes)});
      break;
    }
  }
  std::ranges::stable_sort(candidates, {},
                           [](const Candidate& table) { return table.resident.table_bytes; });
  return candidates;
}

struct Room {
  uint32_t bytes;
  uint32_t residents = Shelf::kCapacity;
};

// Puts a copy on the first aligned run of blocks with room for it, if there is one.
bool AddCopy(Candidate& table, std::span<Room> rooms) {
  const auto fits = [&](const Room& room) {
    return room.bytes >= table.share_bytes && room.residents != 0;
  };
  while (table.next_block < rooms.size()) {
    const uint32_t first = table.next_block;
    const std::span<Room> run = rooms.subspan(first, table.span());
    table.next_block += table.span();
    if (!std::ranges::all_of(run, fits)) continue;
    for (Room& room : run) room = {room.bytes - table.share_bytes, room.residents - 1};
    table.copies.holders.Add(first, table.span());
    ++table.copies.residency.copies;
    return true;
  }
  return false;
}

// In each round every table gains one SM, on average: a copy of n SMs is added every n rounds.
void ShareOutRoom(std::vector<Candidate>& candidates, std::vector<Room> rooms) {
  std::vector<Candidate*> growing;
  growing.reserve(candidates.size());
  for (Candidate& table : candidates) growing.push_back(&table);
  for (uint32_t round = 0; !growing.empty(); ++round) {
    for (Candidate*& table : growing) {
      if (round % table->span() == 0 && !AddCopy(*table, rooms)) table = nullptr;
    }
    std::erase(growing, nullptr);
  }
}

}  // namespace

Plan Place(const Chip& chip, std::span<const TableVersion> tables) {
  std::vector<Candidate> candidates = FindCandidates(chip, tables);
  Plan plan;
  for (;;) {
    plan.cluster_log2 = candidates.empty() ? 0 : candidates.back().resident.span_log2;
    ShareOutRoom(candidates, {chip.blocks[plan.cluster_log2], Room{chip.table_bytes_per_block}});
    const auto widest =
        std::ranges::equal_range(candidates, 1U << plan.cluster_log2, {}, &Candidate::span);
    if (plan.cluster_log2 == 0 || std::ranges::any_of(widest, &Candidate::is_placed)) break;
    // The tables that called for clusters this large found no room, so try smaller ones.
    candidates.erase(widest.begin(), widest.end());
    for (Candidate& table : candidates) table = {table.resident, table.share_bytes};
  }
  std::erase_if(candidates, std::not_fn(&Candidate::is_placed));

  // Wider spans come first. Runs nest, so all blocks of a copy then agree on its offset.
  plan.shelves.resize(chip.blocks[plan.cluster_log2]);
  std::vector<uint32_t> used_bytes(plan.shelves.size());
  std::ranges::stable_sort(candidates, std::greater{}, &Candidate::span);
  for (Candidate& table : candidates) {
    for (uint32_t block = 0; block < plan.shelves.size(); ++block) {
      if (!table.copies.holders.Contains(block)) continue;
      Shelf& shelf = plan.shelves[block];
      table.resident.offset = used_bytes[block];
      shelf.residents[shelf.size++] = table.resident;
      used_bytes[block] += table.share_bytes;
    }
    table.copies.residency.placement = table.span() == 1 ? Placement::kPerSm : Placement::kCluster;
    table.copies.residency.sms_per_copy = table.span();
    plan.copies.emplace(table.resident.version_id, table.copies);
  }
  return plan;
}

}  // namespace lutd
