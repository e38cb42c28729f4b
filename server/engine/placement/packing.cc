#include "server/engine/placement/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <queue>
#include <utility>

#include "kernels/resident/mailbox.h"
#include "kernels/resident/plan.h"

namespace lutd::engine {
namespace {

struct Candidate {
  uint32_t span() const { return 1U << copies.span_log2; }
  uint32_t share_bytes() const { return resident::ShareBytes(size_bytes, copies.span_log2); }
  bool is_placed() const { return copies.count != 0; }

  size_t item;
  uint32_t size_bytes;
  Packing::Copies copies = {};
  double weight = 1;
  // Free space only ever shrinks, so the blocks before this one need no second look.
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
    while (candidate.copies.span_log2 < widest_log2 && candidate.share_bytes() > share_bytes) {
      ++candidate.copies.span_log2;
    }
    candidates.push_back(candidate);
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::size_bytes);
  return candidates;
}

struct FreeSpace {
  uint32_t bytes;
  uint32_t entries = resident::Shelf::kCapacity;
};

// Puts a copy on the first aligned run of blocks with space for it, if there is one.
bool AddCopy(Candidate& candidate, std::span<FreeSpace> spaces) {
  const auto fits = [&](const FreeSpace& space) {
    return space.bytes >= candidate.share_bytes() && space.entries != 0;
  };
  while (candidate.next_block < spaces.size()) {
    const uint32_t first = candidate.next_block;
    const std::span<FreeSpace> run = spaces.subspan(first, candidate.span());
    candidate.next_block += candidate.span();
    if (!std::ranges::all_of(run, fits)) continue;
    for (FreeSpace& space : run) space = {space.bytes - candidate.share_bytes(), space.entries - 1};
    candidate.copies.holders.Add(first, candidate.span());
    ++candidate.copies.count;
    return true;
  }
  return false;
}

// The next copy always goes to the item that has the fewest SMs for its weight.
void AddCopies(std::vector<Candidate>& candidates, std::vector<FreeSpace> spaces) {
  using Claim = std::pair<double, Candidate*>;
  const auto claim_of = [](Candidate& any) {
    return Claim((1 + any.copies.count * any.span()) / any.weight, &any);
  };
  std::priority_queue<Claim, std::vector<Claim>, std::greater<>> claims;
  for (Candidate& candidate : candidates) claims.push(claim_of(candidate));
  // For each span, the smallest share that has found no block. A larger one need not look.
  std::array<uint32_t, resident::kMaxSpanLog2 + 1> too_large;
  too_large.fill(UINT32_MAX);
  while (!claims.empty()) {
    Candidate& next = *claims.top().second;
    claims.pop();
    uint32_t& limit = too_large[next.copies.span_log2];
    if (next.share_bytes() >= limit) continue;
    if (AddCopy(next, spaces)) {
      claims.push(claim_of(next));
    } else if (!next.is_placed()) {
      limit = next.share_bytes();
    }
  }
}

// Returns the candidates that found space. Earlier ones are served first.
std::vector<Candidate> PackInOrder(const backend::Chip& chip, std::vector<Candidate> candidates,
                                   uint32_t block_bytes) {
  while (!candidates.empty()) {
    const uint32_t span = std::ranges::max(candidates, {}, &Candidate::span).span();
    AddCopies(candidates, {chip.blocks[std::countr_zero(span)], FreeSpace{block_bytes}});
    const auto is_widest = [&](const Candidate& any) { return any.span() == span; };
    const auto uses_cluster = [&](const Candidate& any) {
      return is_widest(any) && any.is_placed();
    };
    if (span == 1 || std::ranges::any_of(candidates, uses_cluster)) break;
    // The items that called for clusters this large found no space, so try smaller ones.
    std::erase_if(candidates, is_widest);
    for (Candidate& any : candidates) any = {any.item, any.size_bytes, {any.copies.span_log2}};
  }
  std::erase_if(candidates, std::not_fn(&Candidate::is_placed));
  return candidates;
}

}  // namespace

// Smallest first puts most items on a crowded chip, but leaves gaps. Largest first leaves fewer,
// and so do smaller shares.
Packing PackChip(const backend::Chip& chip, std::span<const uint32_t> sizes, uint32_t block_bytes) {
  const size_t wanted = sizes.size() - std::ranges::count(sizes, 0U);
  std::vector<Candidate> placed =
      PackInOrder(chip, FindCandidates(chip, sizes, block_bytes), block_bytes);
  for (const uint32_t parts : {1, 2, 4}) {
    if (placed.size() == wanted) break;
    std::vector<Candidate> tighter = FindCandidates(chip, sizes, block_bytes / parts);
    std::ranges::reverse(tighter);
    tighter = PackInOrder(chip, std::move(tighter), block_bytes);
    if (tighter.size() == wanted) placed = std::move(tighter);
  }

  Packing packing{.items = std::vector<Packing::Copies>(sizes.size())};
  for (const Candidate& candidate : placed) {
    packing.items[candidate.item] = candidate.copies;
    packing.cluster_log2 = std::max(packing.cluster_log2, candidate.copies.span_log2);
  }
  return packing;
}

Packing PackByWeight(const backend::Chip& chip, std::span<const uint32_t> sizes,
                     std::span<const double> weights, uint32_t block_bytes) {
  std::vector<Candidate> candidates = FindCandidates(chip, sizes, block_bytes);
  for (Candidate& candidate : candidates) candidate.weight = weights[candidate.item];
  AddCopies(candidates, {chip.blocks.back(), FreeSpace{block_bytes}});

  Packing packing{static_cast<uint32_t>(chip.blocks.size() - 1),
                  std::vector<Packing::Copies>(sizes.size())};
  for (const Candidate& candidate : candidates) packing.items[candidate.item] = candidate.copies;
  return packing;
}

}  // namespace lutd::engine
