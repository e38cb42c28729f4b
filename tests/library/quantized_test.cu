// Gathers and pools of quantised and float8 rows, against rows that the host has decoded.
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <type_traits>

#include "tests/library/calls_test.cuh"

namespace lutd::testing {
namespace {

using Floats = std::vector<float>;

Floats RandomMatrix(size_t rows, size_t columns) {
  return Generate(rows * columns, [&](uint32_t i) {
    return static_cast<float>((Fraction(i) - 0.3) * static_cast<double>(1 + i / columns % 7));
  });
}

template <class Element>
std::vector<Element> Encode(const Floats& values, size_t columns) {
  if constexpr (std::is_enum_v<Element>) {
    return QuantizeRows<Element>(values, columns);
  } else {
    return Generate(values.size(), [&](size_t i) { return Element(values[i]); });
  }
}

// From the documented layout, and for float8 by CUDA's own conversion.
template <class Element>
Floats DecodeOnHost(const std::vector<Element>& stored, size_t columns) {
  if constexpr (std::is_enum_v<Element>) {
    constexpr size_t kPerByte = std::is_same_v<Element, PackedInt8> ? 1 : 2;
    using Trailer = std::array<std::conditional_t<kPerByte == 1, float, __half_raw>, 2>;
    using Number = std::conditional_t<kPerByte == 1, float, __half>;
    const size_t row_bytes = columns / kPerByte + sizeof(Trailer);
    return Generate(stored.size() / row_bytes * columns, [&](size_t i) {
      const Element* const row = &stored[i / columns * row_bytes];
      Trailer trailer;
      std::memcpy(&trailer, row + columns / kPerByte, sizeof trailer);
      const auto byte = static_cast<uint32_t>(row[i % columns / kPerByte]);
      const uint32_t code = kPerByte == 1 ? byte : byte >> i % 2 * 4 & 15;
      return std::fma(static_cast<float>(Number(trailer[0])), static_cast<float>(code),
                      static_cast<float>(Number(trailer[1])));
    });
  } else {
    return Generate(stored.size(), [&](size_t i) { return static_cast<float>(stored[i]); });
  }
}

// These two need no GPU.
TEST(QuantizeRowsTest, StaysWithinHalfAStep) {
  constexpr size_t kColumns = 10;
  const Floats values = RandomMatrix(50, kColumns);
  const Floats int8 = DecodeOnHost(QuantizeRows<PackedInt8>(values, kColumns), kColumns);
  const Floats int4 = DecodeOnHost(QuantizeRows<PackedInt4>(values, kColumns), kColumns);
  ASSERT_EQ(int8.size(), values.size());
  ASSERT_EQ(int4.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const auto range = static_cast<double>(1 + i / kColumns % 7);  // At most.
    EXPECT_NEAR(int8[i], values[i], range / 480) << i;
    EXPECT_NEAR(int4[i], values[i], range / 28) << i;
  }
}

TEST(QuantizeRowsTest, RefusesWhatItCannotPack) {
  const Floats values = {1, 2, 3, 4, NAN, 6};
  const auto message =
      MessageOf<std::invalid_argument>([&] { QuantizeRows<PackedInt8>(values, 2); });
  EXPECT_TRUE(message.starts_with("lutd: row 2 cannot be quantised")) << message;
  EXPECT_THROW(QuantizeRows<PackedInt4>(Floats{0, 1e9}, 2), std::invalid_argument);
  EXPECT_THROW(QuantizeRows<PackedInt4>(Floats(6), 3), std::invalid_argument);
  EXPECT_THROW(QuantizeRows<PackedInt8>(Floats(6), 4), std::invalid_argument);
  EXPECT_THROW(QuantizeRows<PackedInt8>(Floats(6), 0), std::invalid_argument);
}

// A table with random indices into it, and keys for all its rows but the last.
template <class Element>
class EncodedProblem {
 public:
  EncodedProblem(size_t columns, size_t count)
      : columns_(columns),
        stored_(Encode<Element>(RandomMatrix(kRows, columns), columns)),
        values_(DecodeOnHost(stored_, columns)),
        rows_(Generate(count, [](size_t i) { return static_cast<int32_t>(RowFor(i, kRows)); })),
        table_(stored_),
        keys_(Generate(kRows - 1, KeyOf)),
        indices_(rows_),
        wanted_(Generate(count, [&](size_t i) { return KeyOf(rows_[i]); })) {}

  void ExpectGathers() const {
    const size_t count = rows_.size();
    const DeviceArray<float> out(count * columns_);
    const Floats right =
        Generate(out.size(), [&](size_t i) { return ValueAt(i / columns_, i % columns_); });
    const auto by_row = [&] {
      Gather(table_.data(), kRows, columns_, indices_.data(), count, out.data());
    };
    const auto by_key = [&] {
      Gather(keys_, table_.data(), kRows, columns_, wanted_.data(), count, out.data(),
             {.has_default = true});
    };
    EXPECT_TRUE(ResultOf(out.data(), out.size(), by_row) == right) << columns_ << " columns";
    EXPECT_TRUE(ResultOf(out.data(), out.size(), by_key) == right) << columns_ << " columns";
  }

  // Bags have 0 to 40 rows.
  void ExpectSums() const {
    std::vector<uint32_t> offsets;
    for (uint32_t at = 0; at < rows_.size(); at += Hash(offsets.size()) % 41) offsets.push_back(at);
    const size_t bags = offsets.size();
    offsets.push_back(rows_.size());
    const DeviceArray starts(offsets);
    const DeviceArray<float> out(bags * columns_);
    PoolTask<Element> task{.table = table_.data(),
                           .rows = kRows,
                           .columns = columns_,
                           .indices = indices_.data(),
                           .count = rows_.size(),
                           .bags = bags,
                           .out = out.data(),
                           .offsets = starts.data()};
    const Floats sums = ResultOf(out.data(), out.size(), [&] { Pool(task); }, CallsFor(task.count));
    for (size_t at = 0; at < sums.size(); ++at) {
      double sum = 0;
      for (size_t i = offsets[at / columns_]; i < offsets[at / columns_ + 1]; ++i) {
        sum += ValueAt(i, at % columns_);
      }
      ASSERT_NEAR(sums[at], sum, 1e-3) << "number " << at << " with " << columns_ << " columns";
    }

    const DeviceArray<float> other_out(out.size());
    std::array tasks = {task, task};
    tasks[0].out = other_out.data();
    EXPECT_TRUE(ResultOf(out.data(), out.size(), [&] { Pool(tasks); }) == sums);
    EXPECT_TRUE(other_out.ToHost() == sums);

    task.indices = wanted_.data();
    task.has_default = true;
    EXPECT_TRUE(ResultOf(out.data(), out.size(), [&] { Pool(keys_, task); }) == sums);
  }

 private:
  static constexpr size_t kRows = 301;

  static int64_t KeyOf(size_t row) { return static_cast<int64_t>(row) * 1'000'003 - 77; }
  float ValueAt(size_t position, size_t column) const {
    return values_[rows_[position] * columns_ + column];
  }

  size_t columns_;
  std::vector<Element> stored_;
  Floats values_;
  std::vector<int32_t> rows_;
  DeviceTable<Element> table_;
  DeviceKeys keys_;
  DeviceArray<int32_t> indices_;
  DeviceArray<int64_t> wanted_;
};

template <class Element>
class EncodedRowsTest : public LibraryTest {};

using EncodedElements = ::testing::Types<PackedInt8, PackedInt4, __nv_fp8_e4m3, __nv_fp8_e5m2>;
TYPED_TEST_SUITE(EncodedRowsTest, EncodedElements);

// Threads take 1, 4 or 8 columns, whichever divide a row.
TYPED_TEST(EncodedRowsTest, GiveFloats) {
  for (const size_t columns : {2, 6, 12, 64, 328}) {
    const EncodedProblem<TypeParam> problem(columns, 2003);
    problem.ExpectGathers();
    problem.ExpectSums();
  }
  const EncodedProblem<TypeParam> large(8, kLargeBatch);
  large.ExpectGathers();
  large.ExpectSums();
}

using QuantizedTest = LibraryTest;

TEST_F(QuantizedTest, ChecksIndicesAndTables) {
  const DeviceTable table(QuantizeRows<PackedInt8>(Floats{0, 255, 1, 256}, 2));
  const DeviceArray indices(std::vector{-1, 2});
  const auto out = Poisoned<float>(4);
  const auto gather = [&](size_t skip, const GatherOptions& options) {
    Gather(table.data() + skip, 2, 2, indices.data(), 2, out.data(), options);
  };
  gather(0, {.mode = GatherMode::kWrap});
  EXPECT_EQ(out.ToHost(), (Floats{1, 256, 0, 255}));
  EXPECT_EQ(MessageOf<std::out_of_range>([&] { gather(0, {}); }),
            "lutd: index 2 at position 1 is out of range for a table of 2 rows");
  EXPECT_THROW(gather(1, {}), std::invalid_argument);
  EXPECT_THROW(Pool<PackedInt8>({table.data(), 2, 2, indices.data(), 2, 2, out.data()}),
               std::out_of_range);
}

}  // namespace
}  // namespace lutd::testing
