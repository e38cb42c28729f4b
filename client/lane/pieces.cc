#include "client/lane/pieces.h"

#include <algorithm>

#include "client/splitter.h"
#include "common/lookup_checks.h"
#include "proto/lane/messages.h"

namespace lutd::lane::client {
namespace {

// For three inputs and a result.
constexpr uint64_t kMaxPaddingBytes = 4 * kAlignmentBytes;

void CutLookup(size_t number, const LookupRequest& lookup, const TensorSpec& result,
               uint64_t piece_bytes, std::vector<Piece>& pieces) {
  const lutd::client::Splitter splitter(lookup);
  const uint64_t items = splitter.items();
  const uint64_t row_bytes = result.size_bytes() / items;
  const auto size_of = [&](uint64_t first, uint64_t count) {
    return splitter.InputBytes(first, count) + count * row_bytes + kMaxPaddingBytes;
  };
  // Pieces of one size, with no scrap at the end.
  const uint64_t usual = CeilDiv(items, CeilDiv(size_of(0, items), piece_bytes));
  for (uint64_t first = 0; first < items;) {
    uint64_t count = std::min(RoundUp(usual, kAlignmentBytes), items - first);
    while (count > 1 && size_of(first, count) > piece_bytes) count -= CeilDiv(count, uint64_t{8});
    // Keeps the next piece aligned, so that what lies in a buffer needs no copy.
    if (first + count < items) count = splitter.Align(first, count, kAlignmentBytes);
    pieces.push_back({number, 1, Piece::Items{first, count}, size_of(first, count),
                      first * row_bytes, count * row_bytes});
    first += count;
  }
}

}  // namespace

uint64_t SizeInSegment(const LookupRequest& lookup, const TensorSpec& result) {
  uint64_t size_bytes = kMaxPaddingBytes;
  ForEachTensor(lookup, [&](const TensorView& input) {
    size_bytes += input.bytes.size();
    return absl::OkStatus();
  }).IgnoreError();
  return SaturatingAdd(size_bytes, result.size_bytes());
}

std::vector<Piece> CutIntoPieces(std::span<const LookupRequest> lookups,
                                 std::span<const TensorSpec> results, uint64_t piece_bytes) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < lookups.size(); ++i) {
    const uint64_t size_bytes = SizeInSegment(lookups[i], results[i]);
    if (size_bytes > piece_bytes && lutd::client::Splitter(lookups[i]).items() > 1) {
      CutLookup(i, lookups[i], results[i], piece_bytes, pieces);
      continue;
    }
    if (pieces.empty() || pieces.back().items ||
        pieces.back().size_bytes + size_bytes > piece_bytes) {
      pieces.push_back({i, 0, std::nullopt, 0, 0, 0});
    }
    Piece& piece = pieces.back();
    ++piece.lookups;
    piece.size_bytes += size_bytes;
    piece.result_bytes = Padded(piece.result_bytes) + results[i].size_bytes();
  }
  return pieces;
}

}  // namespace lutd::lane::client
