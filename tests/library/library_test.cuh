// What the tests of lutd::kernels share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "kernels/examples/device_array.cuh"
#include "lutd/kernels.cuh"

namespace lutd::testing {

using detail::ThrowIfError;
using examples::DeviceArray;
using examples::Generate;
using examples::Hash;

template <size_t kSize, size_t kAlignment = 1>
struct alignas(kAlignment) Bytes : std::array<uint8_t, kSize> {};

class LibraryTest : public ::testing::Test {
 protected:
  void SetUp() override {
    int devices = 0;
    const cudaError_t error = cudaGetDeviceCount(&devices);
    if (error != cudaSuccess) GTEST_SKIP() << "no GPU: " << cudaGetErrorString(error);
  }

  void TearDown() override {
    if (IsSkipped()) return;
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }
};

// False on a GPU before sm_90, and where the driver has compiled older PTX.
inline bool HasClusters() {
  cudaFuncAttributes attributes{};
  ThrowIfError(cudaFuncGetAttributes(&attributes, examples::FindDifference));
  return attributes.ptxVersion >= 90;
}

inline uint32_t SharedBytes() { return detail::Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

template <class Row>
std::vector<Row> RandomRows(size_t size, uint32_t seed = 0) {
  std::vector<Row> rows(size);
  auto* const bytes = reinterpret_cast<uint8_t*>(rows.data());
  for (size_t i = 0; i < size * sizeof(Row); ++i) bytes[i] = Hash(i + Hash(seed));
  return rows;
}

template <class Row>
DeviceArray<Row> Poisoned(size_t size) {
  DeviceArray<Row> array(size);
  ThrowIfError(cudaMemset(array.data(), 0xa5, size * sizeof(Row)));
  ThrowIfError(cudaDeviceSynchronize());
  return array;
}

// Whether each element has the bytes of `expected(i)`.
template <class Row, class Expected>
::testing::AssertionResult Holds(const DeviceArray<Row>& array, const Expected& expected) {
  const std::vector<Row> actual = array.ToHost();
  for (size_t i = 0; i < actual.size(); ++i) {
    const Row wanted = expected(i);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no row here has padding.
    if (std::memcmp(&actual[i], &wanted, sizeof(Row)) != 0) {
      return ::testing::AssertionFailure()
             << "element " << i << " of " << actual.size() << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

// The message of the `Error` that `call` throws.
template <class Error, class Call>
std::string MessageOf(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

// Item i reads row `Hash(i) % rows`, but the first items read every row in order.
constexpr size_t RowFor(size_t item, size_t rows) { return item < rows ? item : Hash(item) % rows; }

template <class Row>
struct CopyRows {
  __device__ void operator()(size_t i, const DeviceTableRef<Row>& table) const {
    out[i] = table[RowFor(i, table.size())];
  }

  Row* out;
};

}  // namespace lutd::testing
