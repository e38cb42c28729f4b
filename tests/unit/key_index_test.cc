#include "lutd/detail/keys/key_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <span>
#include <unordered_map>
#include <vector>

#include "lutd/detail/keys/index_builder.h"

namespace lutd::detail {
namespace {

class Indexed {
 public:
  template <class Key>
  explicit Indexed(const std::vector<Key>& keys)
      : builder_(std::as_bytes(std::span(keys)), NumberType::Of(DTypeOf<Key>())) {
    std::memcpy(&index, builder_.bytes().data(), sizeof index);
  }

  int64_t Find(uint64_t key) const {
    const MasterRef bytes{builder_.bytes().data()};
    const uint32_t row =
        index.is_dense() ? index.FindDense(key, bytes) : index.FindHashed(key, bytes);
    return row < index.keys ? int64_t{row} : -1;
  }
  std::string flaw() const { return builder_.flaw().value_or(""); }

  KeyIndex index;

 private:
  IndexBuilder builder_;
};

// Also asks for each key's neighbours, and for those one bit away.
void ExpectExact(const std::vector<uint64_t>& keys, const Indexed& indexed) {
  ASSERT_EQ(indexed.flaw(), "");
  std::unordered_map<uint64_t, int64_t> rows;
  for (const uint64_t key : keys) rows.emplace(key, rows.size());
  const auto expect = [&](uint64_t key) {
    const auto row = rows.find(key);
    ASSERT_EQ(indexed.Find(key), row == rows.end() ? -1 : row->second) << key;
  };
  for (const uint64_t key : {0UL, 1UL << 63, ~0UL}) expect(key);
  for (size_t i = 0; i < keys.size() && !testing::Test::HasFailure(); ++i) {
    for (const uint64_t key : {keys[i], keys[i] - 1, keys[i] + 1, keys[i] ^ 1UL << i % 64})
      expect(key);
  }
}

// Of an odd number, modulo 2^64. Each step doubles the bits that are right.
uint64_t InverseOf(uint64_t odd) {
  uint64_t inverse = odd;
  for (int i = 0; i < 5; ++i) inverse *= 2 - odd * inverse;
  return inverse;
}

// The key whose hash has this tag, and these low bits.
uint64_t Unhash(const KeyIndex& index, uint32_t tag, uint32_t low) {
  const uint64_t mixed = (uint64_t{tag} << 32 | low) * InverseOf(KeyIndex::kMixer);
  return (mixed ^ mixed >> 32) * InverseOf(index.multiplier);
}

TEST(KeyIndex, FindsRandomKeysOfAnyCount) {
  std::mt19937_64 random(1);
  for (size_t count = 0; count < 30'000; count += 1 + count / 2) {
    std::vector<uint64_t> keys(count);
    std::ranges::generate(keys, std::ref(random));
    ExpectExact(keys, Indexed(keys));
  }
}

TEST(KeyIndex, FindsStridedKeysAndHashesNoneThatAreDense) {
  for (const uint64_t stride : {1UL, 2UL, ~0UL, 3UL, 1000UL, 1UL << 32, 1UL << 52}) {
    std::vector<uint64_t> keys(4000);
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = (1UL << 63) - 2000 + i * stride;
    const Indexed indexed(keys);
    EXPECT_EQ(indexed.index.is_dense(), stride <= 2 || stride == ~0UL) << stride;
    ExpectExact(keys, indexed);
  }
  const Indexed around_zero(std::vector<int8_t>{1, -2, 0, -1});
  EXPECT_TRUE(around_zero.index.is_dense());
  ExpectExact({1, ~1UL, 0, ~0UL}, around_zero);
}

// A slot holds only part of the hash, so these are the absent keys that are hardest to tell.
TEST(KeyIndex, TellsAKeyFromOthersWithItsTagAndItsSlot) {
  std::mt19937_64 random(2);
  for (const size_t count : {2, 1000, 50'000}) {
    std::vector<uint64_t> keys(count);
    std::ranges::generate(keys, std::ref(random));
    const Indexed indexed(keys);
    const KeyIndex& index = indexed.index;
    for (const uint64_t key : {keys.front(), keys.back()}) {
      const KeyHash hash = index.Hash(key);
      const auto first = CeilDiv<uint64_t>(uint64_t{hash.home} << 32, index.slots);
      const auto end = CeilDiv<uint64_t>(uint64_t{hash.home + 1} << 32, index.slots);
      const auto own = static_cast<uint32_t>(index.Mix(key));
      ASSERT_EQ(Unhash(index, hash.tag, own), key);
      for (const uint64_t around : {first, uint64_t{own}, end}) {
        for (uint32_t step = 0; step < 2000; ++step) {
          const uint64_t other = Unhash(index, hash.tag, around + step - 1000);
          ASSERT_EQ(indexed.Find(other) >= 0, other == key) << other;
        }
      }
    }
  }
}

TEST(KeyIndex, TakesKeysThatWereChosenToCollideInAnEarlierIndex) {
  const Indexed earlier(std::vector<uint64_t>{0, 1UL << 40});
  std::vector<uint64_t> keys(20'000);
  for (uint32_t i = 0; i < keys.size(); ++i) keys[i] = Unhash(earlier.index, /*tag=*/7, i);
  ExpectExact(keys, Indexed(keys));
}

TEST(KeyIndex, NamesTheFirstDuplicate) {
  EXPECT_EQ(Indexed(std::vector<int16_t>{5, -3, 4, -3, 5}).flaw(),
            "key -3 is a duplicate: it is at positions 1 and 3");
  std::vector<uint64_t> keys(200'000, ~0UL);
  keys[0] = keys[5] = 9;
  EXPECT_EQ(Indexed(keys).flaw(),
            "key 18446744073709551615 is a duplicate: it is at positions 1 and 2");
}

TEST(KeyIndex, TakesUnder20BytesForEachKeyWithTheKeysThemselves) {
  for (const uint64_t count : {1000UL, 10'000'000UL, kMaxKeys}) {
    EXPECT_LT(KeyIndex::For(count).size_bytes() + count * sizeof(uint64_t), 18 * count);
  }
}

}  // namespace
}  // namespace lutd::detail
