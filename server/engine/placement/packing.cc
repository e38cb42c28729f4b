#include "server/engine/placement/packing.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "kernels/resident/shelf.h"
#include "lutd/detail/table/table_ref.h"

namespace lutd::engine {
namespace {

struct Candidate {
  uint32_t span() const { return 1U << spots.span_log2; }
  uint32_t share_bytes() const { return detail::ShareBytes(size_bytes, spots.span_log2); }
  bool is_placed() const { return spots.copies != 0; }

  size_t item;
  uint32_t size_bytes;
  Packing::Spots spots = {};
  // Room only ever shrinks, so the blocks before this one need no second look.
  uint32_t next_block = 0;
};

// Smallest first. Each takes the fewest blocks that bring its share down to `share_bytes`, or as
// many as there are.
std::vector<Candidate> FindCandidates(const backend::Chip& chip, std::span<const uint32_t> sizes,
                                      uint32_t share_bytes) {
  const uint32_t widest_log2 = chip.blocks.size() - 1;
  std::vector<Candidate> candidates;
  for (size_t item = 0; item < sizes.size(); ++item) {
    if (sizes[item] == 0) continue;
    Candidate candidate{item, sizes[item]};
    while (candidate.spots.span_log2 < widest_log2 && candidate.share_bytes() > share_bytes) {
      ++candidate.spots.span_log2;
    }
    candidates.push_back(candidate);
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::size_bytes);
  return candidates;
}

struct Room {
  uint32_t bytes;
  uint32_t residents = resident::Shelf::kCapacity;
};

// Puts a copy on the first aligned run of blocks with room for it, if there is one.
bool AddCopy(Candidate& candidate, std::span<Room> rooms) {
  const auto fits = [&](const Room& room) {
    return room.bytes >= candidate.share_bytes() && room.residents != 0;
  };
  while (candidate.next_block < rooms.size()) {
    const uint32_t first = candidate.next_block;
    const std::span<Room> run = rooms.subspan(first, candidate.span());
    candidate.next_block += candidate.span();
    if (!std::ranges::all_of(run, fits)) continue;
    for (Room& room : run) room = {room.bytes - candidate.share_bytes(), room.residents - 1};
    candidate.spots.holders.Add(first, candidate.span());
    ++candidate.spots.copies;
    return true;
  }
  return false;
}

// In each round every item gains one SM, on average: a copy of n SMs is added every n rounds.
void ShareOutRoom(std::vector<Candidate>& candidates, std::vector<Room> rooms) {
  std::vector<Candidate*> growing;
  growing.reserve(candidates.size());
  for (Candidate& candidate : candidates) growing.push_back(&candidate);
  for (uint32_t round = 0; !growing.empty(); ++round) {
    for (Candidate*& candidate : growing) {
      if (round % candidate->span() == 0 && !AddCopy(*candidate, rooms)) candidate = nullptr;
    }
    std::erase(growing, nullptr);
  }
}

// Returns the candidates that found room. Earlier ones have the first call on it.
std::vector<Candidate> PackInOrder(const backend::Chip& chip, std::vector<Candidate> candidates,
                                   uint32_t room_bytes) {
  while (!candidates.empty()) {
    const uint32_t span = std::ranges::max(candidates, {}, &Candidate::span).span();
    ShareOutRoom(candidates, {chip.blocks[std::countr_zero(span)], Room{room_bytes}});
    const auto is_widest = [&](const Candidate& any) { return any.span() == span; };
    const auto uses_cluster = [&](const Candidate& any) {
      return is_widest(any) && any.is_placed();
    };
    if (span == 1 || std::ranges::any_of(candidates, uses_cluster)) break;
    // The items that called for clusters this large found no room, so try smaller ones.
    std::erase_if(candidates, is_widest);
    for (Candidate& any : candidates) any = {any.item, any.size_bytes, {any.spots.span_log2}};
  }
  std::erase_if(candidates, std::not_fn(&Candidate::is_placed));
  return candidates;
}

}  // namespace

// Smallest first puts most items on a crowded chip, but leaves gaps. Largest first leaves fewer,
// and so do smaller shares.
Packing PackChip(const backend::Chip& chip, std::span<const uint32_t> sizes, uint32_t room_bytes) {
  const size_t wanted = sizes.size() - std::ranges::count(sizes, 0U);
  std::vector<Candidate> placed =
      PackInOrder(chip, FindCandidates(chip, sizes, room_bytes), room_bytes);
  for (const uint32_t parts : {1, 2, 4}) {
    if (placed.size() == wanted) break;
    std::vector<Candidate> tighter = FindCandidates(chip, sizes, room_bytes / parts);
    std::ranges::reverse(tighter);
    tighter = PackInOrder(chip, std::move(tighter), room_bytes);
    if (tighter.size() == wanted) placed = std::move(tighter);
  }

  Packing packing{.items = std::vector<Packing::Spots>(sizes.size())};
  for (const Candidate& candidate : placed) {
    packing.items[candidate.item] = candidate.spots;
    packing.cluster_log2 = std::max(packing.cluster_log2, candidate.spots.span_log2);
  }
  return packing;
}

}  // namespace lutd::engine
