// One request's lookups on their way through the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lutd/lookup.h"
#include "lutd/tensor.h"
#include "server/engine/catalog/catalog.h"
#include "server/engine/dispatch/dispatcher.h"
#include "server/engine/dispatch/resolve.h"
#include "server/engine/dispatch/use.h"
#include "server/engine/lookup_spec.h"

namespace lutd::engine {

// The catalog and the lookups must outlive the request.
class Request {
 public:
  // Checks all that can be checked without reading the indices or the points.
  static absl::StatusOr<Request> Check(const Catalog& catalog, std::span<const LookupSpec> lookups,
                                       const backend::Device& device);

  uint64_t arena_bytes() const { return arena_bytes_ + numbers_bytes_ - device_bytes(); }
  // The row numbers of its keys stay on the device, unless they are too few for the bus to matter.
  uint64_t device_bytes() const { return numbers_bytes_ > 64 * kKiB ? numbers_bytes_ : 0; }
  uint64_t reply_bytes() const { return reply_bytes_; }
  uint64_t read_bytes() const { return read_bytes_; }  // From tables.

  // Copies the pageable inputs to `arena_bytes()` of pinned memory. `on_device` has
  // `device_bytes()`.
  void CopyInputs(std::byte* pinned, std::byte* on_device);

  // The work to run: first the finds of lookups by key, and then the rest.
  struct Step {
    absl::InlinedVector<Task, 1> tasks;
    absl::InlinedVector<Use, 1> uses;  // One for each task.
  };
  Step& finds() { return finds_; }
  Step& rest() { return rest_; }

  // Once the tasks have run: a result for each lookup, or the first bad index or point. It
  // counts the lookups if there is none.
  absl::StatusOr<std::vector<TensorView>> Finish(backend::Backend& backend) &&;

 private:
  explicit Request(std::span<const LookupSpec> lookups) : lookups_(lookups) {}

  absl::Status Add(const LookupSpec& lookup, const Table& table, const backend::Device& device);
  absl::Status AddToReply(const LookupRequest& lookup, const TensorSpec& result);
  absl::StatusOr<std::byte*> AddInPlace(const LookupSpec& lookup, const ResolvedLookup& resolved);

  std::span<const LookupSpec> lookups_;
  std::vector<TensorView> results_;  // One for each lookup.
  Step finds_;
  Step rest_;                   // A task for each lookup that has work to do.
  uint64_t numbers_bytes_ = 0;  // Of the finds' results.
  uint64_t arena_bytes_ = 0;
  uint64_t read_bytes_ = 0;
  uint64_t reply_bytes_ = 0;
  // The output of the last lookup in place, and how much of it the results so far have taken.
  const std::byte* last_output_ = nullptr;
  uint64_t last_output_used_bytes_ = 0;
};

}  // namespace lutd::engine
