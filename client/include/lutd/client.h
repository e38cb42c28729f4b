// The C++ client of lutd.
//
//   lutd::Client client("127.0.0.1:7470");
//   absl::StatusOr<lutd::Committed> put = client.Put("squares", lutd::ViewOf(squares));
//   absl::StatusOr<lutd::Tensor> rows = client.Gather("squares", lutd::ViewOf(indices));
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "lutd/buffer.h"
#include "lutd/error.h"
#include "lutd/grid.h"
#include "lutd/info.h"
#include "lutd/lookup.h"
#include "lutd/put_options.h"
#include "lutd/schema.h"
#include "lutd/tensor.h"

namespace lutd {

class Follower;  // In lutd/follower.h.

namespace local {
class Gpu;  // See lutd/gpu.h.
}  // namespace local

struct LookupResults {
  std::string catalog_id;
  uint64_t generation = 0;      // The generation that every lookup read.
  std::vector<Tensor> tensors;  // One for each lookup.
};

// With `if_generation`, the transaction fails with ABORTED unless that is the generation of the
// table's last change. 0 means that the table must not exist.
//
// A generation means something only in its catalog, so the condition also fails once the daemon has
// another, as after a restore. A client knows in which catalog it read a generation. If it has read
// the same one in two, it assumes the older, until a change is ABORTED and the table is read again.
// Set `if_catalog_id` for a generation that came from another client or process.
struct PutChange {
  std::string name;
  TensorView table;
  std::optional<uint64_t> if_generation = std::nullopt;
  Grid grid = {};
  RowRange hot = {};  // The rows to keep on chip if not all fit. `TableInfo` gives them back.
  // A put with no grid axes, on a table that has some, is FAILED_PRECONDITION unless this is set.
  bool drop_grid = false;
  std::string if_catalog_id = {};
  PutOptions options = {};  // Keys and quantised rows.
};

// A rollback brings a deleted table back, by default for seven days.
struct DeleteChange {
  std::string name;
  std::optional<uint64_t> if_generation = std::nullopt;
  bool purge = false;  // Erases all of its versions for good. The table may already be deleted.
  std::string if_catalog_id = {};
};

// Like NumPy's `table[indices] = rows`. The rows have the table's dtype, and the shape of a gather.
// A table with keys takes those for indices, and a quantised one takes floats or packed rows.
struct PatchChange {
  std::string name;
  TensorView indices;
  TensorView rows;
  std::optional<uint64_t> if_generation = std::nullopt;
  std::string if_catalog_id = {};
};

struct RollbackChange {
  std::string name;
  // The table goes back to how it stood at this generation, or with 0, before its last change.
  uint64_t generation = 0;
  std::optional<uint64_t> if_generation = std::nullopt;
  std::string if_catalog_id = {};
};

// Later releases add alternatives.
using TableChange = std::variant<PutChange, DeleteChange, PatchChange, RollbackChange>;

struct Committed {
  std::string catalog_id;
  uint64_t generation = 0;  // The catalog's new one, and that of every table that changed.
};

struct StoredTable {
  // With which a put of `tensor` makes this table again. They point into this object.
  PutOptions options() const;

  std::string catalog_id;
  uint64_t generation = 0;  // The catalog's, when it was read. `info` has the table's own.
  TableInfo info;
  Tensor tensor;  // Packed, if `info.schema` says that the table is quantised.
  Grid grid;
  std::optional<Tensor> default_row = std::nullopt;  // Likewise.
  std::optional<Tensor> keys = std::nullopt;
};

// All of a table but its data.
struct TableSummary {
  std::string name;
  TensorSpec spec;
  Grid grid = {};
  RowRange hot = {};
  std::optional<TensorSpec> replaced = std::nullopt;  // What had this name as the transfer began.
  Schema schema = {};
  Schema replaced_schema = {};
};

// The tables that an export or an import has moved.
struct Transfer {
  std::string catalog_id;
  uint64_t generation = 0;  // The one that an export read, or that an import made.
  std::vector<TableSummary> tables;
};

struct ImportOptions {
  std::vector<std::string> names = {};  // None means all that the file holds.
  bool drop_grid = false;               // As in PutChange, for each table that has no grid axes.
  bool drop_keys = false;               // As in PutOptions, for each table that has no keys.
};

// The files are PEM. Each member may be empty.
struct TlsOptions {
  std::string ca_file = {};    // The authorities to trust; by default, the system's.
  std::string cert_file = {};  // With its key, for a daemon that asks for a certificate.
  std::string key_file = {};
  std::string server_name = {};  // What the daemon's certificate must name, if not the host.
};

struct ClientOptions {
  // Bounds each call of a method, however many requests it takes. By default there is no bound.
  std::optional<std::chrono::milliseconds> timeout = std::nullopt;
  // Called on the caller's thread after each piece of a table or of a split batch, with the bytes
  // done and in all. It starts from zero for each lookup of a batch.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress = nullptr;
  // How long a call that only reads is tried again while the daemon is out of reach, or behind
  // what the client has seen. A client that has never had an answer does not wait, and a daemon
  // that is only busy gets three more tries.
  std::chrono::milliseconds retry_for = std::chrono::seconds(10);
  // If the TLS files or the token are unusable, every call fails and says why.
  std::optional<TlsOptions> tls = std::nullopt;
  std::optional<std::string> token = std::nullopt;
  // Without TLS, a token goes only to a Unix socket or to loopback. This lets it cross the network
  // in the clear.
  bool insecure = false;
  // Whether lookups go through shared memory if the daemon is on this machine. Otherwise, by gRPC.
  bool lanes = true;
};

// Thread-safe, and cheap to copy: copies share one connection, which the first call makes. Errors
// have the daemon's status codes and reasons (lutd/error.h). Tables and batches may be of any size.
//
// In the child of a fork, an inherited client connects anew. But gRPC does not survive a fork, so
// if any client had made a call before, only lookups and `Empty` work, on a client that had used a
// lane. Every other call is then FAILED_PRECONDITION.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH. On the daemon's machine, lookups go through a *lane* of
  // shared memory, which the client finds by itself.
  // dns:///HOST:PORT and ipv4:IP:PORT,IP:PORT spread the calls over replicas. Whichever answers, no
  // lookup, `Get` or `List` reads an older generation than the client has seen, unless it asks to.
  explicit Client(const std::string& address, const ClientOptions& options = {});

  // Applies all of the changes or none. After UNAVAILABLE or DEADLINE_EXCEEDED it is unknown which,
  // so the client never tries again. `if_generation` makes it safe for you to.
  absl::StatusOr<Committed> Update(const std::vector<TableChange>& changes) const;
  absl::StatusOr<Committed> Put(const std::string& name, const TensorView& table,
                                const Grid& grid = {}, const PutOptions& options = {}) const;
  absl::StatusOr<Committed> Delete(const std::string& name, bool purge = false) const;
  absl::StatusOr<Committed> Patch(const std::string& name, const TensorView& indices,
                                  const TensorView& rows) const;
  absl::StatusOr<Committed> Rollback(const std::string& name, uint64_t generation = 0) const;

  // Every row of every result comes from one generation, however many requests it takes.
  absl::StatusOr<LookupResults> Lookup(const std::vector<LookupRequest>& lookups,
                                       const Consistency& consistency = {}) const;
  absl::StatusOr<Tensor> Gather(const std::string& table, const TensorView& indices,
                                GatherMode mode = GatherMode::kRaise) const;
  absl::StatusOr<Tensor> Pool(const PoolRequest& pool) const;
  absl::StatusOr<Tensor> Interp(const InterpRequest& interp) const;
  // The int32 number of each key's row, or -1 if it is absent. With `presence`, a bool instead.
  absl::StatusOr<Tensor> Find(const std::string& table, const TensorView& keys,
                              bool presence = false) const;

  // Allocates zeros, shared with the daemon if there is a lane. It takes milliseconds, so keep
  // the buffer. Only lookups accept GPU memory, and they do not wait for your kernels.
  absl::StatusOr<Buffer> Empty(const TensorSpec& spec, Location location = Location::kHost) const;
  // Writes the result to `out`, which has its spec and overlaps no input, and returns no tensors.
  // Nothing is copied that lies in this client's buffers, on a multiple of 16 bytes. After an error
  // `out` holds anything. After a timeout it is no input until a lookup has filled it again.
  absl::StatusOr<LookupResults> LookupInto(const LookupRequest& lookup, const TensorSpan& out,
                                           const Consistency& consistency = {}) const;

  // Reads a table back, and checks it against its CRC-32.
  absl::StatusOr<StoredTable> Get(const std::string& name,
                                  const Consistency& consistency = {}) const;

  // Writes tables to a file, with all that describes them, as they stood at one generation. No
  // names means all. The file appears whole or not at all.
  absl::StatusOr<Transfer> Export(const std::filesystem::path& path,
                                  const std::vector<std::string>& names = {}) const;
  // Puts an export's tables, in one transaction. Both hold only a piece of a table at a time.
  absl::StatusOr<Transfer> Import(const std::filesystem::path& path,
                                  const ImportOptions& options = {}) const;

  // The versions that the daemon keeps, newest first. If the first has an `end_generation`, the
  // table is deleted. Unless it is null, `catalog_id` gets the id that the generations belong to.
  absl::StatusOr<std::vector<VersionInfo>> History(const std::string& name,
                                                   std::string* catalog_id = nullptr) const;

  // Calls `on_event` with the tables as they are, and then after each change, until it returns
  // false or `stop` is requested. No names means all tables. It has no timeout, and once it has
  // begun it outlasts any outage, and then reports what it missed.
  absl::Status Watch(const std::vector<std::string>& names,
                     const std::function<bool(const WatchEvent&)>& on_event,
                     const std::stop_token& stop = {}) const;

  // Copies tables into this process, and keeps them up to date; see lutd/follower.h. No names means
  // all tables. It returns once it has them, and the timeout bounds only that. The copies are
  // on the GPU, if one is given.
  absl::StatusOr<Follower> Follow(const std::vector<std::string>& names = {},
                                  local::Gpu* gpu = nullptr) const;

  absl::StatusOr<Listing> List() const;
  // The deleted tables that a rollback can bring back, each with the generation of its deletion.
  absl::StatusOr<Listing> ListDeleted() const;
  absl::StatusOr<DaemonStatus> Status() const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace lutd
