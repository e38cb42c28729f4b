#include "lutd/local_table.h"

#include <vector>

#include "client/table_parts.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "common/macros.h"
#include "common/tensors.h"
#include "kernels/local/gpu_status.h"
#include "kernels/local/lookup.h"
#include "kernels/local/table.h"

namespace lutd {
namespace {

// Takes just what the daemon does, so that a request means the same in both places.
absl::StatusOr<local::Lookup> Check(const local::Table& table, const LookupRequest& lookup) {
  const TensorView* const weights = WeightsOf(lookup);
  LUTD_RETURN_IF_ERROR(
      local::Named(TableOf(lookup), CheckShapes(lookup, InputOf(lookup).bytes.size(),
                                                weights != nullptr ? weights->bytes.size() : 0)));
  return local::Lookup::Check(table, lookup);
}

// Points `view` at a copy of its bytes in host memory.
absl::Status BringToHost(Gpu& gpu, TensorView& view, Tensor& copy) {
  LUTD_RETURN_IF_ERROR(CheckTensor(view));
  LUTD_ASSIGN_OR_RETURN(copy, ReserveTensor(view.spec));
  copy.bytes.resize(view.bytes.size());
  LUTD_RETURN_IF_ERROR(local::OnGpu([&] { gpu.Copy(copy.bytes, view.bytes.data()); }));
  view.bytes = copy.bytes;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LocalTable> LocalTable::Create(const TensorView& table, const Grid& grid, Gpu* gpu,
                                              const PutOptions& options) {
  // The CPU quantises, and what it is to read may lie on the GPU.
  TensorView rows = table;
  PutOptions readable = options;
  Tensor host_rows;
  Tensor host_default;
  if (gpu != nullptr && options.quantize != Quantization::kNone) {
    LUTD_RETURN_IF_ERROR(BringToHost(*gpu, rows, host_rows));
  }
  if (gpu != nullptr && readable.default_row) {
    LUTD_RETURN_IF_ERROR(BringToHost(*gpu, *readable.default_row, host_default));
  }
  LUTD_ASSIGN_OR_RETURN(const auto parts, client::TableParts::Of(rows, readable));
  LUTD_ASSIGN_OR_RETURN(Builder builder, Builder::Create(parts.spec(), grid, gpu, parts.schema()));
  uint64_t offset = 0;
  for (const Bytes part : parts.data()) {
    if (!part.empty()) LUTD_RETURN_IF_ERROR(builder.Write(offset, part));
    offset += part.size();
  }
  return std::move(builder).Finish();
}

const TensorSpec& LocalTable::spec() const { return table_->spec(); }
const Schema& LocalTable::schema() const { return table_->schema(); }
const Grid& LocalTable::grid() const { return table_->grid(); }
Gpu* LocalTable::gpu() const { return table_->gpu(); }

TensorView LocalTable::view() const { return {spec(), table_->bytes().first(spec().size_bytes())}; }

std::optional<TensorView> LocalTable::default_row() const {
  if (!schema().has_default) return std::nullopt;
  return TensorView{client::OneRowOf(spec()),
                    table_->bytes().subspan(spec().size_bytes(), spec().row_bytes())};
}

std::optional<TensorView> LocalTable::keys() const {
  const std::optional<DType> dtype = schema().key_dtype;
  if (!dtype) return std::nullopt;
  return TensorView{{*dtype, {spec().shape[0]}},
                    table_->bytes().subspan(KeysOffset(spec(), schema()))};
}

absl::StatusOr<Tensor> LocalTable::Lookup(const LookupRequest& lookup) const {
  if (gpu() != nullptr) return Invalid("the table is on a GPU, so use LookupInto");
  LUTD_ASSIGN_OR_RETURN(local::Lookup checked, Check(*table_, lookup));
  LUTD_ASSIGN_OR_RETURN(Tensor result, ReserveTensor(checked.result()));
  result.bytes.resize(result.spec.size_bytes());
  LUTD_RETURN_IF_ERROR(checked.SetOutput(result.bytes));
  LUTD_RETURN_IF_ERROR(local::Lookup::Run({&checked, 1}));
  return result;
}

absl::StatusOr<Tensor> LocalTable::Gather(const TensorView& indices, GatherMode mode) const {
  return Lookup(GatherRequest{"", indices, mode});
}

absl::StatusOr<Tensor> LocalTable::Find(const TensorView& keys, bool presence) const {
  return Lookup(FindRequest{"", keys, presence});
}

absl::StatusOr<TensorSpec> LocalTable::ResultOf(const LookupRequest& lookup) const {
  LUTD_ASSIGN_OR_RETURN(const local::Lookup checked, Check(*table_, lookup));
  return checked.result();
}

absl::Status LocalTable::LookupInto(const LookupRequest& lookup, const TensorSpan& out,
                                    const StreamOptions& options) const {
  const Call call{*this, lookup, out};
  return LookupAll({&call, 1}, options);
}

absl::Status LocalTable::LookupAll(std::span<const Call> calls, const StreamOptions& options) {
  std::vector<local::Lookup> lookups;
  for (const auto& [table, lookup, out] : calls) {
    if (table.gpu() != calls[0].table.gpu()) return Invalid("the tables are on several devices");
    LUTD_ASSIGN_OR_RETURN(local::Lookup checked, Check(*table.table_, lookup));
    LUTD_RETURN_IF_ERROR(local::Named(TableOf(lookup), CheckOut(checked.result(), out.spec)));
    LUTD_RETURN_IF_ERROR(checked.SetOutput(out.bytes));
    lookups.push_back(std::move(checked));
  }
  return local::Lookup::Run(lookups, options);
}

absl::StatusOr<LocalTable::Builder> LocalTable::Builder::Create(const TensorSpec& spec,
                                                                const Grid& grid, Gpu* gpu,
                                                                const Schema& schema) {
  LUTD_ASSIGN_OR_RETURN(auto table, local::Table::Create(spec, grid, gpu, schema));
  return Builder(std::move(table));
}

absl::StatusOr<LocalTable::Builder> LocalTable::Builder::After(const LocalTable& last,
                                                               const TensorSpec& spec,
                                                               const Grid& grid,
                                                               const Schema& schema) {
  LUTD_ASSIGN_OR_RETURN(auto table, last.table_->Next(spec, grid, /*keeps_rows=*/false, schema));
  return Builder(std::move(table));
}

absl::StatusOr<LocalTable::Builder> LocalTable::Builder::From(const LocalTable& last,
                                                              const Grid& grid) {
  LUTD_ASSIGN_OR_RETURN(auto table,
                        last.table_->Next(last.spec(), grid, /*keeps_rows=*/true, last.schema()));
  return Builder(std::move(table));
}

absl::Status LocalTable::Builder::Write(uint64_t offset, std::span<const std::byte> bytes) {
  return table_->Write(offset, bytes);
}

absl::StatusOr<LocalTable> LocalTable::Builder::Finish() && {
  LUTD_RETURN_IF_ERROR(table_->Seal());
  return LocalTable(std::move(table_));
}

}  // namespace lutd
