// The functions of the module lutd._native. _native.pyi describes each.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>

#include "client/lane/session.h"
#include "client/python/native/objects.h"

namespace lutd::python {

// The GIL guards it.
struct SessionHandle : Handle {
  // Returns null, and raises, once the client is closed.
  std::shared_ptr<lane::client::Session> Get() const {
    if (is_closed) RaiseClosed();
    return session;
  }

  // Raises the error of a wait, which may have ended because the client was closed.
  PyObject* Fail(const absl::Status& error, auto... is_from_daemon) const {
    return is_closed ? RaiseClosed() : Raise(error, is_from_daemon...);
  }

  std::shared_ptr<lane::client::Session> session;
  bool is_closed = false;
  // How many bytes each index, bag or coordinate last gave, by table and by kind of lookup.
  std::unordered_map<std::string, std::array<double, std::variant_size_v<LookupRequest>>>
      item_bytes;
};

// sessions.cc
PyObject* OpenSession(PyObject* module, PyObject* arguments);
PyObject* CloseSession(PyObject* module, PyObject* arguments);
PyObject* IsOver(PyObject* module, PyObject* arguments);
PyObject* SetPingTimes(PyObject* module, PyObject* arguments);
PyObject* SetTuning(PyObject* module, PyObject* arguments);
PyObject* Allocate(PyObject* module, PyObject* arguments);
PyObject* IsInBuffer(PyObject* module, PyObject* arguments);
PyObject* CheckInput(PyObject* module, PyObject* arguments);
PyObject* HasLateWrite(PyObject* module, PyObject* arguments);

// requests.cc
PyObject* Prepare(PyObject* module, PyObject* arguments);
PyObject* Send(PyObject* module, PyObject* arguments);
PyObject* CheckPeer(PyObject* module, PyObject* arguments);
PyObject* Finish(PyObject* module, PyObject* arguments);
PyObject* End(PyObject* module, PyObject* arguments);

// local_tables.cc
PyObject* MakeTable(PyObject* module, PyObject* arguments);
PyObject* WriteTable(PyObject* module, PyObject* arguments);
PyObject* SealTable(PyObject* module, PyObject* arguments);
PyObject* ReadTable(PyObject* module, PyObject* arguments);
PyObject* CopyTable(PyObject* module, PyObject* arguments);
PyObject* IsAlike(PyObject* module, PyObject* arguments);
PyObject* OverwriteTable(PyObject* module, PyObject* arguments);

// local_lookups.cc
PyObject* LookUpLocally(PyObject* module, PyObject* arguments);
PyObject* LookUpPlainly(PyObject* module, PyObject* arguments);

// gpus.cc
PyObject* OpenGpu(PyObject* module, PyObject* arguments);
PyObject* IsCapturing(PyObject* module, PyObject* arguments);
PyObject* IsIdle(PyObject* module, PyObject* arguments);
PyObject* OrderStreams(PyObject* module, PyObject* arguments);

// plain_call.cc
PyObject* LookUp(PyObject* module, PyObject* arguments);
PyObject* LookUpInPieces(PyObject* module, PyObject* arguments);

}  // namespace lutd::python
