#include "lutd/local_table.h"

#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/tensors.h"
#include "kernels/local/lookup.h"
#include "kernels/local/table.h"

namespace lutd {
namespace {

absl::Status Named(const LookupRequest& lookup, const absl::Status& status) {
  return TableOf(lookup).empty() ? status : AboutTable(TableOf(lookup), status);
}

// Takes just what the daemon does, so that a request means the same in both places.
absl::StatusOr<local::Lookup> Check(const local::Table& table, const LookupRequest& lookup) {
  LUTD_RETURN_IF_ERROR(CheckLookup(lookup));
  return local::Lookup::Check(table, lookup);
}

}  // namespace

absl::StatusOr<LocalTable> LocalTable::Create(const TensorView& table, const Grid& grid) {
  LUTD_RETURN_IF_ERROR(CheckTensor(table));
  LUTD_ASSIGN_OR_RETURN(Builder builder, Builder::Create(table.spec, grid));
  LUTD_RETURN_IF_ERROR(builder.Write(0, table.bytes));
  return std::move(builder).Finish();
}

const TensorSpec& LocalTable::spec() const { return table_->spec(); }
const Grid& LocalTable::grid() const { return table_->grid(); }
TensorView LocalTable::view() const { return {table_->spec(), table_->bytes()}; }

absl::StatusOr<Tensor> LocalTable::Lookup(const LookupRequest& lookup) const {
  const absl::StatusOr<local::Lookup> checked = Check(*table_, lookup);
  LUTD_RETURN_IF_ERROR(Named(lookup, checked.status()));
  LUTD_ASSIGN_OR_RETURN(Tensor result, ReserveTensor(checked->result()));
  result.bytes.resize(result.spec.size_bytes());
  LUTD_RETURN_IF_ERROR(Named(lookup, checked->Run(result.bytes)));
  return result;
}

absl::StatusOr<Tensor> LocalTable::Gather(const TensorView& indices, GatherMode mode) const {
  return Lookup(GatherRequest{"", indices, mode});
}

absl::Status LocalTable::LookupInto(const LookupRequest& lookup, const TensorSpan& out) const {
  const absl::StatusOr<local::Lookup> checked = Check(*table_, lookup);
  LUTD_RETURN_IF_ERROR(Named(lookup, checked.status()));
  LUTD_RETURN_IF_ERROR(CheckOut(checked->result(), out.spec));
  return Named(lookup, checked->Run(out.bytes));
}

absl::StatusOr<LocalTable::Builder> LocalTable::Builder::Create(const TensorSpec& spec,
                                                                const Grid& grid) {
  LUTD_ASSIGN_OR_RETURN(std::shared_ptr<local::Table> table, local::Table::Create(spec, grid));
  return Builder(std::move(table));
}

absl::StatusOr<LocalTable::Builder> LocalTable::Builder::From(const LocalTable& base,
                                                              const Grid& grid) {
  LUTD_ASSIGN_OR_RETURN(std::shared_ptr<local::Table> table,
                        local::Table::Create(base.spec(), grid, *base.table_));
  return Builder(std::move(table));
}

absl::Status LocalTable::Builder::Write(uint64_t offset, std::span<const std::byte> bytes) {
  return table_->Write(offset, bytes);
}

}  // namespace lutd
