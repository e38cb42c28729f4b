// The workloads of lutd-bench's sweep. Needs no GPU.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lutd/info.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"

namespace lutd::bench {

enum class Kind : uint8_t { kGather, kPool, kInterp };

enum class Distribution : uint8_t {
  kUniform,
  kZipf,   // With exponent 1, and the popular rows scattered over the table.
  kImage,  // The pixels of a smooth picture with a little grain, line by line.
  kHot,    // Nine in ten are uniform over the hot rows, and the rest over the table.
};

// An *item* is what gives one row of output: an index, a bag or a point.
struct Cell {
  std::string name;
  Kind kind = Kind::kGather;
  TensorSpec table = {};
  DType input = DType::kInt32;
  Distribution distribution = Distribution::kUniform;
  uint32_t numbers_per_item = 1;  // A bag's length, or a point's axes.
  InterpMethod method = InterpMethod::kLinear;
  RowRange hot = {};
  bool on_host = false;  // The input and the output are in pinned host memory.

  uint64_t input_bytes() const;   // Of one item.
  uint64_t output_bytes() const;  // Of one item.
  uint64_t lookups_per_item() const { return kind == Kind::kPool ? numbers_per_item : 1; }

  // The size of a job: enough that fixed costs vanish and that its streams do not fit L2.
  uint64_t items() const;
};

// Rounds down to a multiple of every specialised kernel's tile, so that none needs code for a tail.
// Fewer items than that are left alone: they have very wide rows, whose kernel checks its bounds.
uint64_t WholeTiles(uint64_t items);

std::vector<Cell> AllCells();

}  // namespace lutd::bench
