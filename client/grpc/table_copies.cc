#include "client/grpc/table_copies.h"

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "common/checks.h"
#include "common/crc32.h"
#include "common/macros.h"
#include "proto/convert/convert.h"

namespace lutd::client {
namespace {

// A read keeps its version alive in the daemon, so reads that begin together cannot lose their
// generation however long they take. But a connection carries 128 calls, and the user needs some.
// So while the followers of this process have this many, each reads only one table at a time.
constexpr size_t kMostReads = 48;
std::atomic<size_t> reads_in_process = 0;

// One ReadTable call, and the table that it fills.
class CopyRead {
 public:
  CopyRead(const Call& call, TableCopies& copies, const std::string& name,
           const Consistency& consistency, const std::stop_token& stop)
      : copies_(copies), name_(name), cancel_(stop, [this] { context_.TryCancel(); }) {
    v1::ReadTableRequest request;
    request.set_name(name);
    convert::SetConsistency(consistency, request);
    if (const auto held = copies.by_name.find(name); held != copies.by_name.end()) {
      held_ = &held->second;
      request.mutable_held()->set_catalog_id(copies.catalog_id);
      request.mutable_held()->set_generation(held_->tag.generation);
      request.mutable_held()->set_crc32(held_->tag.crc32);
    }
    reader_ = call.SetUp(context_).ReadTable(&context_, request);
    ++reads_in_process;
  }
  CopyRead(const CopyRead&) = delete;
  ~CopyRead() { --reads_in_process; }

  // Takes the next piece. Once the call has ended, returns how.
  std::optional<absl::Status> Advance() {
    v1::ReadTableResponse piece;
    if (!reader_->Read(&piece)) {
      const absl::Status status = convert::FromGrpc(reader_->Finish());
      return status.ok() ? Explain(Keep()) : AttemptResultOf(status, context_).status;
    }
    absl::Status status = builder_ ? absl::OkStatus() : Begin(piece);
    if (status.ok() && builder_) {
      status = Write(*builder_, piece);
      if (status.ok()) return std::nullopt;
    }
    context_.TryCancel();
    reader_->Finish();
    return Explain(status);
  }

 private:
  static absl::Status Damaged() {
    return absl::DataLossError("the data that arrived does not match its size and CRC-32");
  }

  // Makes the builder, unless this is the version that is held.
  absl::Status Begin(const v1::ReadTableResponse& first) {
    if (first.catalog_id() != copies_.catalog_id) {
      return absl::UnavailableError("the daemon's catalog has been replaced");
    }
    tag_ = VersionTag::Of(first.info());
    if (held_ != nullptr && held_->tag == tag_) return absl::OkStatus();
    LUTD_ASSIGN_OR_RETURN(const TensorView table, convert::FromProto(first.info().table()));
    LUTD_ASSIGN_OR_RETURN(const Grid grid, convert::FromProto(first.grid()));
    LUTD_ASSIGN_OR_RETURN(const Schema schema, convert::FromProto(first.info().schema()));
    is_differences_ = first.has_difference_bytes();
    if (is_differences_ && (held_ == nullptr || held_->table.spec() != table.spec ||
                            held_->table.schema() != schema)) {
      return Damaged();
    }
    LUTD_ASSIGN_OR_RETURN(builder_, BuilderFor(table.spec, grid, schema));
    table_bytes_ = DataBytes(table.spec, schema);
    expected_bytes_ = is_differences_ ? first.difference_bytes() : table_bytes_;
    return absl::OkStatus();
  }

  absl::StatusOr<LocalTable::Builder> BuilderFor(const TensorSpec& spec, const Grid& grid,
                                                 const Schema& schema) const {
    if (held_ == nullptr) return LocalTable::Builder::Create(spec, grid, copies_.gpu, schema);
    return is_differences_ ? LocalTable::Builder::From(held_->table, grid)
                           : LocalTable::Builder::After(held_->table, spec, grid, schema);
  }

  absl::Status Write(LocalTable::Builder& builder, const v1::ReadTableResponse& piece) {
    const Bytes data = convert::BytesOf(piece.data());
    const uint64_t offset = is_differences_ ? piece.offset() : arrived_bytes_;
    arrived_bytes_ += data.size();
    crc32_ = Crc32(data, crc32_);
    if (offset > table_bytes_ || data.size() > table_bytes_ - offset) return Damaged();
    if (is_differences_ && crc32_ != piece.crc32()) return Damaged();
    return builder.Write(offset, data);
  }

  absl::Status Keep() {
    if (!builder_ || arrived_bytes_ != expected_bytes_) return Damaged();
    if (!is_differences_ && crc32_ != tag_.crc32) return Damaged();
    LUTD_ASSIGN_OR_RETURN(LocalTable table, std::move(*builder_).Finish());
    copies_.by_name.insert_or_assign(name_, TableCopy{tag_, std::move(table)});
    return absl::OkStatus();
  }

  // Damaged differences are worth another try, which reads the whole table.
  absl::Status Explain(const absl::Status& status) {
    if (!absl::IsDataLoss(status) || !is_differences_ || held_ == nullptr) {
      return AboutTable(name_, status);
    }
    copies_.by_name.erase(name_);
    return AboutTable(name_, absl::UnavailableError(status.message()));
  }

  TableCopies& copies_;
  const std::string& name_;
  const TableCopy* held_ = nullptr;
  grpc::ClientContext context_;
  const std::stop_callback<std::function<void()>> cancel_;
  std::unique_ptr<grpc::ClientReader<v1::ReadTableResponse>> reader_;

  std::optional<LocalTable::Builder> builder_;
  VersionTag tag_;
  bool is_differences_ = false;
  uint64_t table_bytes_ = 0;
  uint64_t expected_bytes_ = 0;
  uint64_t arrived_bytes_ = 0;
  uint32_t crc32_ = 0;  // Of those.
};

}  // namespace

absl::Status TableCopies::Fetch(const Call& call, const std::set<std::string>& names,
                                const Consistency& consistency, const std::stop_token& stop) {
  absl::Status status;
  std::list<CopyRead> reads;
  for (auto name = names.begin(); !reads.empty() || (status.ok() && name != names.end());) {
    for (; status.ok() && name != names.end(); ++name) {
      if (!reads.empty() && reads_in_process >= kMostReads) break;
      reads.emplace_back(call, *this, *name, consistency, stop);
    }
    // A piece of each in turn, since the daemon cuts off a call that is not read.
    reads.remove_if([&](CopyRead& read) {
      const std::optional<absl::Status> end = read.Advance();
      if (end && !absl::IsNotFound(*end)) status.Update(*end);
      return end.has_value();
    });
  }
  return status;
}

}  // namespace lutd::client
