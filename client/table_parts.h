// Lays out what a user gives for a table as the table's data.
#pragma once

#include <array>
#include <list>

#include "absl/status/statusor.h"
#include "common/rope.h"
#include "lutd/put_options.h"

namespace lutd::client {

inline TensorSpec OneRowOf(TensorSpec rows) {
  rows.shape.erase(rows.shape.begin());
  return rows;
}

// It points into the user's tensors, except for what it has quantised.
class TableParts {
 public:
  // Reads only the tensors that it has to quantise.
  static absl::StatusOr<TableParts> Of(const TensorView& table, const PutOptions& options);

  TableParts(TableParts&&) = default;
  TableParts& operator=(TableParts&&) = default;

  const TensorSpec& spec() const { return spec_; }  // Of the stored rows.
  const Schema& schema() const { return schema_; }
  Rope data() const { return parts_; }

 private:
  TableParts() = default;

  absl::StatusOr<TensorView> Pack(const TensorView& floats);
  absl::Status SetKeys(const TensorView& keys);
  absl::Status SetDefault(const TensorView& row);

  TensorSpec spec_;
  Schema schema_;
  std::array<Bytes, 3> parts_;  // The rows, the default row and the keys.
  std::list<Tensor> packed_;
};

}  // namespace lutd::client
