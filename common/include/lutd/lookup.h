// What a request for lookups says.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lutd/grid.h"
#include "lutd/tensor.h"

namespace lutd {

// What a gather does with an index outside [0, rows). The numbers are those of
// `lutd.v1.GatherMode`.
enum class GatherMode : uint8_t {
  kRaise = 1,  // -rows to -1 count from the end; any other fails the request.
  kWrap,       // Takes it modulo the number of rows.
  kClip,       // Takes the first or the last row.
  kFill,       // Gives a row of zeros.
};

// Copies one row for each index, like `numpy.take(table, indices, axis=0)`.
//
// In a table with keys, the indices of a gather or a pool are keys. An absent one gives the default
// row, or else fails the request. `kFill` gives zeros for it, and the other modes are refused.
struct GatherRequest {
  std::string table;
  TensorView indices;
  GatherMode mode = GatherMode::kRaise;
};

// The numbers are those of `lutd.v1.Reduce`.
enum class Reduce : uint8_t { kSum = 1, kMean, kMax };

// Reduces each bag of rows to one row, like PyTorch's `embedding_bag`. That has the table's dtype,
// or float32 if the table is quantised or float8. An empty bag gives zeros.
struct PoolRequest {
  std::string table;
  TensorView indices;  // [bags, length], or flat if there are offsets.
  std::optional<TensorView> offsets = std::nullopt;  // Where each bag starts; the first is 0.
  std::optional<TensorView> weights = std::nullopt;  // One for each index. Only with `kSum`.
  Reduce reduce = Reduce::kSum;
  bool skip_negative = false;  // Leaves negative indices out. Otherwise they are errors, or keys.
  bool skip_absent = false;    // Leaves out the keys that the table does not have.
};

// The numbers are those of `lutd.v1.InterpMethod`.
enum class InterpMethod : uint8_t { kLinear = 1, kNearest, kTetrahedral };

// Interpolates between the table's entries.
struct InterpRequest {
  std::string table;
  // On a grid of one axis, each element is a point. Otherwise the last axis holds the coordinates.
  TensorView points;
  InterpMethod method = InterpMethod::kLinear;
  // Of the result. By default the table's, or for a table of integers, float32 if they have up to
  // 16 bits and float64 if more.
  std::optional<DType> dtype = std::nullopt;
  // Whether integer points are divided by their type's largest value. By default uint8 and uint16
  // points are, on a grid whose axes all span 0 to 1.
  std::optional<bool> scale_points = std::nullopt;
  // Whether an integer result is multiplied by its type's largest value. By default it is if the
  // points are scaled, the table holds floats, and the grid is `color` or spans 0 to 1.
  std::optional<bool> scale_result = std::nullopt;
  std::optional<Outside> outside = std::nullopt;  // By default the grid's.
  // The names of a point's coordinates, by which they are matched to the grid's axes. If there are
  // none, or they are not the axes' names, the coordinates are in the order of the axes.
  std::vector<std::string> coordinates = {};
};

// In a table with keys: the int32 number of each key's row, or -1 if it is absent.
struct FindRequest {
  std::string table;
  TensorView keys;
  bool presence = false;  // Gives a bool for each key instead, like `numpy.isin`.
};

// Later releases add alternatives.
using LookupRequest = std::variant<GatherRequest, PoolRequest, InterpRequest, FindRequest>;

// Which generation of the catalog a request reads. By default, the current one.
struct Consistency {
  uint64_t min_generation = 0;                           // None older than this.
  std::optional<uint64_t> at_generation = std::nullopt;  // Exactly this one.
};

}  // namespace lutd
