// Reads and checks a user's own table and indices for lutd-bench. It needs no GPU.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/info.h"
#include "lutd/tensor.h"

namespace lutd::bench {

struct UserData {
  Tensor table;
  // Flat, and none negative, since the baselines do not count from the end. They keep their dtype
  // if it can hold them.
  Tensor indices;
  std::vector<uint64_t> lookups_by_row;
  std::vector<std::string> warnings = {};  // From reading the files.
};

// Refuses what lutd would refuse, and what leaves nothing to time.
absl::StatusOr<UserData> MakeUserData(Tensor table, const Tensor& indices);

// Each is FILE or FILE#TENSOR, as for lutctl.
absl::StatusOr<UserData> ReadUserData(const std::string& table, const std::string& indices);

// Returns the range of at most `max_rows` rows that gets the most lookups, or the first of several.
// Rows at its ends that get none are left out.
RowRange DensestRange(std::span<const uint64_t> lookups_by_row, uint64_t max_rows);

}  // namespace lutd::bench
