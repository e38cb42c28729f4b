// Sessions and their buffers.
#include <chrono>
#include <utility>

#include "client/lane/late_writes.h"
#include "client/lane/tuning.h"
#include "client/python/native/functions.h"
#include "client/python/native/gil.h"

namespace lutd::python {
namespace {

using lane::Link;
using lane::client::Mapping;
using lane::client::Session;

// The converter to a std::string.
int ParseBytes(PyObject* bytes, void* text) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) != 0) return 0;
  static_cast<std::string*>(text)->assign(data, size);
  return 1;
}

// Unlike a Handle, a forked child frees it too, since there it is the child's private copy.
PyObject* WrapBuffer(Mapping mapping) {
  return PyCapsule_New(new Mapping(std::move(mapping)), nullptr, [](PyObject* capsule) {
    const auto* const held = static_cast<Mapping*>(PyCapsule_GetPointer(capsule, nullptr));
    const WithoutGil unlocked;  // Telling the daemon may have to wait.
    delete held;
  });
}

}  // namespace

PyObject* OpenSession(PyObject* /*module*/, PyObject* arguments) {
  std::string path;
  lane::Offer offer;
  Link::Deadline deadline;
  if (PyArg_ParseTuple(arguments, "O&O&O&O&O&O&", ParseBytes, &path, ParseBytes, &offer.key,
                       ParseBytes, &offer.socket, ParseBytes, &offer.question, ParseBytes,
                       &offer.answer, ParseTime, &deadline) == 0) {
    return nullptr;
  }
  auto handle = std::make_unique<SessionHandle>();
  absl::StatusOr<std::shared_ptr<Session>> opened;
  {
    const WithoutGil unlocked(&handle->is_closed);
    opened = Session::Open(std::move(path), std::move(offer), deadline);
  }
  if (!opened.ok() || PyErr_Occurred() != nullptr) return Raise(opened.status());
  const Session& session = *(handle->session = *opened);
  return Py_BuildValue("Nsy#", Wrap(std::move(handle)), session.catalog_id().c_str(),
                       session.gpu_uuid().data(), std::ssize(session.gpu_uuid()));
}

PyObject* CloseSession(PyObject* /*module*/, PyObject* arguments) {
  SessionHandle* handle = nullptr;
  if (PyArg_ParseTuple(arguments, "O&", Unwrap<SessionHandle>, &handle) == 0) return nullptr;
  handle->is_closed = true;
  handle->session.reset();
  return None();
}

PyObject* IsOver(PyObject* /*module*/, PyObject* arguments) {
  SessionHandle* handle = nullptr;
  if (PyArg_ParseTuple(arguments, "O&", Unwrap<SessionHandle>, &handle) == 0) return nullptr;
  if (handle->session) handle->session->CloseIfHungUp();
  return Py_NewRef(!handle->session || handle->session->is_closed() ? Py_True : Py_False);
}

PyObject* SetPingTimes(PyObject* /*module*/, PyObject* arguments) {
  SessionHandle* handle = nullptr;
  int quiet_ms = 0;
  int answer_ms = 0;
  if (PyArg_ParseTuple(arguments, "O&ii", Unwrap<SessionHandle>, &handle, &quiet_ms, &answer_ms) ==
      0) {
    return nullptr;
  }
  const std::shared_ptr<Session> session = handle->Get();
  if (!session) return nullptr;
  session->keepalive().SetTimes(
      {std::chrono::milliseconds(quiet_ms), std::chrono::milliseconds(answer_ms)});
  return None();
}

PyObject* SetTuning(PyObject* /*module*/, PyObject* arguments) {
  lane::client::Tuning set;
  if (PyArg_ParseTuple(arguments, "|KKKKKKK", &set.whole_bytes, &set.pieces_per_thread,
                       &set.min_piece_bytes, &set.max_piece_bytes, &set.bytes_per_thread,
                       &set.max_threads, &set.cpus_per_thread) == 0) {
    return nullptr;
  }
  lane::client::tuning = set;
  return None();
}

PyObject* Allocate(PyObject* /*module*/, PyObject* arguments) {
  SessionHandle* handle = nullptr;
  uint64_t size_bytes = 0;
  int is_on_device = 0;
  Link::Deadline deadline;
  if (PyArg_ParseTuple(arguments, "O&KpO&", Unwrap<SessionHandle>, &handle, &size_bytes,
                       &is_on_device, ParseTime, &deadline) == 0) {
    return nullptr;
  }
  const std::shared_ptr<Session> session = handle->Get();
  if (!session) return nullptr;
  absl::StatusOr<Mapping> mapping;
  {
    const WithoutGil unlocked(&handle->is_closed);
    mapping = session->Allocate(size_bytes, is_on_device != 0 ? Location::kDevice : Location::kHost,
                                deadline);
  }
  if (!mapping.ok()) return handle->Fail(mapping.status());
  const auto address = reinterpret_cast<uintptr_t>(mapping->get());
  return Py_BuildValue("NK", WrapBuffer(*std::move(mapping)), address);
}

PyObject* IsInBuffer(PyObject* /*module*/, PyObject* arguments) {
  Bytes bytes;
  if (PyArg_ParseTuple(arguments, "O&", ParseSpan, &bytes) == 0) return nullptr;
  return Py_NewRef(lane::client::Locate(bytes) ? Py_True : Py_False);
}

PyObject* CheckInput(PyObject* /*module*/, PyObject* arguments) {
  Bytes bytes;
  if (PyArg_ParseTuple(arguments, "O&", ParseSpan, &bytes) == 0) return nullptr;
  const absl::Status status = lane::client::CheckNoLateWrite(bytes);
  return status.ok() ? None() : Raise(status);
}

PyObject* HasLateWrite(PyObject* /*module*/, PyObject* arguments) {
  Bytes bytes;
  Link::Clock::time_point since;
  if (PyArg_ParseTuple(arguments, "O&O&", ParseSpan, &bytes, ParseTime, &since) == 0)
    return nullptr;
  const absl::StatusOr<bool> has_write = lane::client::HasLateWrite(bytes, since);
  if (!has_write.ok()) return Raise(has_write.status());
  return Py_NewRef(*has_write ? Py_True : Py_False);
}

}  // namespace lutd::python
