// A whole call in one step, from the user's arrays to new ones. It declines any request that needs
// converting or waiting for a late write, and Python then takes that through its steps.
#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "client/lane/late_writes.h"
#include "client/lane/pipeline.h"
#include "client/python/native/functions.h"
#include "client/python/native/gil.h"
#include "client/python/native/lookups.h"
#include "client/python/native/results.h"
#include "common/lookup_checks.h"
#include "lutd/limits.h"

namespace lutd::python {
namespace {

// A smaller copy takes less time than another thread would keep the GIL.
constexpr uint64_t kCopyWithoutGilBytes = 256 * kKiB;

// An exception about an input is dropped, since Python's steps will word it. Ctrl-C is not.
PyObject* Decline() {
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) return nullptr;
  PyErr_Clear();
  return None();
}

// Whether the lookups can go as they are.
bool IsPlain(std::span<const LookupRequest> lookups, Bytes out, const ArrayReader& arrays = {}) {
  bool overlaps = false;
  for (const LookupRequest& lookup : lookups) {
    const TensorView* const offsets = OffsetsOf(lookup);  // This process reads and copies them.
    if (offsets != nullptr && arrays.IsOnDevice(*offsets)) return false;
    const absl::Status status = ForEachTensor(lookup, [&](const TensorView& input) {
      overlaps |= Overlap(input.bytes, out);
      return lane::client::CheckNoLateWrite(input.bytes);
    });
    if (!status.ok() || !CheckLookup(lookup).ok()) return false;
  }
  return !overlaps && !lookups.empty() && lane::client::CheckNoLateWrite(out).ok();
}

double ItemsOf(const LookupRequest& lookup) {
  const auto* const pool = std::get_if<PoolRequest>(&lookup);
  return static_cast<double>(pool != nullptr ? BagCount(*pool) : InputOf(lookup).spec.elements());
}

// Only the daemon knows how large the results are, but their size decides how to send them. So
// this goes by each table's last result. A wrong guess costs a second try.
uint64_t GuessResultBytes(const SessionHandle& handle, std::span<const LookupRequest> lookups) {
  double bytes = 0;
  for (const LookupRequest& lookup : lookups) {
    if (const auto* const find = std::get_if<FindRequest>(&lookup)) {
      const uint64_t item_bytes = SizeOf(find->presence ? DType::kBool : DType::kInt32);
      bytes += static_cast<double>(item_bytes) * ItemsOf(lookup) + lane::kAlignmentBytes;
      continue;
    }
    const auto found = handle.item_bytes.find(TableOf(lookup));
    if (found == handle.item_bytes.end()) continue;
    bytes += found->second[lookup.index()] * ItemsOf(lookup) + lane::kAlignmentBytes;
  }
  return static_cast<uint64_t>(std::min<double>(bytes, client::kPieceBytes));
}

void RememberSize(SessionHandle& handle, const LookupRequest& lookup, uint64_t result_bytes) {
  if (result_bytes == 0) return;
  if (handle.item_bytes.size() > kMaxTables) handle.item_bytes.clear();
  handle.item_bytes[TableOf(lookup)][lookup.index()] =
      static_cast<double>(result_bytes) / ItemsOf(lookup);
}

void Copy(Bytes from, void* to) {
  if (from.empty() || from.data() == to) return;
  std::optional<WithoutGil> unlocked;
  if (from.size() >= kCopyWithoutGilBytes) unlocked.emplace();
  std::memcpy(to, from.data(), from.size());
}

// Each way of making it gives what `look_up` does.
struct Call {
  PyObject* InOneRequest();
  PyObject* InPieces();
  PyObject* AfterKernels(PyObject* await_kernels);  // For one that uses device buffers.

  SessionHandle* handle = nullptr;
  client::Request request;
  lane::Link::Deadline deadline;
  PyObject* out = Py_None;
  TensorView out_view;
  ArrayReader arrays;
};

PyObject* Call::InOneRequest() {
  std::shared_ptr<lane::client::Session> session = handle->Get();
  if (!session) return nullptr;
  std::optional<lane::client::LaneRequest> sent(std::in_place, std::move(session), deadline);
  client::AttemptResult result{.status = {}, .needs_grpc = true};
  {
    const WithoutGil unlocked(&handle->is_closed);
    if (sent->Prepare(request, deadline) && sent->Send()) result = sent->Finish();
  }
  if (PyErr_Occurred() != nullptr) return nullptr;
  if (result.needs_grpc) return None();
  if (absl::IsResourceExhausted(result.status) && out == Py_None) {
    sent.reset();
    return InPieces();
  }
  if (!result.status.ok()) return handle->Fail(result.status, result.is_from_daemon);

  const client::Reply& reply = sent->reply;
  if (reply.results.size() != request.lookups.size()) {
    return Raise(absl::InternalError("the daemon's reply is incomplete"));
  }
  Results results(out, out_view, request.lookups.size());
  for (size_t i = 0; i < request.lookups.size(); ++i) {
    const auto& [spec, bytes] = reply.results[i];
    RememberSize(*handle, request.lookups[i], bytes[0].size());
    // A result on the GPU cannot be converted here. The steps say what is wrong with `out`.
    if (arrays.IsOnDevice(out_view) && spec != out_view.spec) return None();
    std::byte* to = nullptr;
    if (!results.Add(spec, to)) return nullptr;
    Copy(bytes[0], to);
  }
  return results.Finish(reply.generation);
}

PyObject* Call::InPieces() {
  std::shared_ptr<lane::client::Session> session = handle->Get();
  if (!session) return nullptr;
  lane::client::Pipeline pipeline(std::move(session), request.lookups, request.consistency,
                                  deadline);
  absl::StatusOr<bool> went;
  const auto goes = [&](const auto& step) {
    {
      const WithoutGil unlocked(&handle->is_closed);
      went = step();
    }
    return PyErr_Occurred() == nullptr && went.value_or(false);
  };
  const auto give_up = [&]() -> PyObject* {
    if (PyErr_Occurred() != nullptr) return nullptr;
    return went.ok() ? None() : handle->Fail(went.status(), false);
  };
  if (!goes([&] { return pipeline.Probe(); })) return give_up();

  Results results(out, out_view, request.lookups.size());
  std::vector<std::byte*> outputs(request.lookups.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = pipeline.specs()[i];
    RememberSize(*handle, request.lookups[i], spec.size_bytes());
    if (!results.Add(spec, outputs[i])) return Decline();
  }
  if (!goes([&] { return pipeline.Run(outputs); })) return give_up();
  return results.Finish(pipeline.generation());
}

PyObject* Call::AfterKernels(PyObject* await_kernels) {
  const std::shared_ptr<lane::client::Session> session = handle->Get();
  if (!session) return nullptr;
  session->CloseIfHungUp();  // gRPC cannot take over, so only the steps can find a new daemon.
  if (session->is_closed() || out == Py_None || lane::client::IsForPipeline(request)) {
    return None();
  }
  const Ref done(PyObject_CallNoArgs(await_kernels));
  return done ? InOneRequest() : nullptr;
}

}  // namespace

PyObject* LookUp(PyObject* /*module*/, PyObject* arguments) {
  Call call;
  PyObject* list = nullptr;
  PyObject* await_kernels = nullptr;
  if (PyArg_ParseTuple(arguments, "O&OOO&O&O", Unwrap<SessionHandle>, &call.handle, &list,
                       &call.out, ParseConsistency, &call.request.consistency, ParseTime,
                       &call.deadline, &await_kernels) == 0) {
    return nullptr;
  }
  ArrayReader& arrays = call.arrays;
  const auto lookups = ReadLookups(
      list, [&](PyObject* array, TensorView& tensor) { return arrays.Read(array, tensor); });
  const bool has_out = call.out != Py_None;
  if (!lookups || (has_out && !arrays.Read(call.out, call.out_view, /*is_written=*/true)) ||
      !IsPlain(*lookups, call.out_view.bytes, arrays)) {
    return Decline();
  }
  client::Request& request = call.request;
  request.lookups = *lookups;
  request.output = const_cast<std::byte*>(call.out_view.bytes.data());
  request.result_bytes =
      has_out ? call.out_view.bytes.size() : GuessResultBytes(*call.handle, *lookups);
  if (arrays.uses_device()) return call.AfterKernels(await_kernels);
  return lane::client::IsForPipeline(request) ? call.InPieces() : call.InOneRequest();
}

PyObject* LookUpInPieces(PyObject* /*module*/, PyObject* arguments) {
  Call call;
  PyObject* list = nullptr;
  if (PyArg_ParseTuple(arguments, "O&OO&O&", Unwrap<SessionHandle>, &call.handle, &list,
                       ParseConsistency, &call.request.consistency, ParseTime,
                       &call.deadline) == 0) {
    return nullptr;
  }
  const auto lookups = ReadLookups(list, ReadDescribedTensor);
  if (!lookups || !IsPlain(*lookups, {})) return Decline();
  call.request.lookups = *lookups;
  return call.InPieces();
}

}  // namespace lutd::python
