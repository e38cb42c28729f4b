// The module lutd._native, which binds the C++ lane client and local tables.
#include <array>

#include "client/python/native/functions.h"
#include "client/python/native/gil.h"

namespace lutd::python {
namespace {

PyObject* Configure(PyObject* /*module*/, PyObject* arguments) {
  Package lent{};
  if (PyArg_ParseTuple(arguments, "OOOOOOOOOOO", &lent.ndarray, &lent.empty, &lent.dtypes,
                       &lent.modes, &lent.reduces, &lent.methods, &lent.outsides, &lent.view,
                       &lent.make_array, &lent.make_error, &lent.closed_error) == 0) {
    return nullptr;
  }
  Py_INCREF(arguments);  // Keeps them all for as long as the process runs.
  package = lent;
  return None();
}

constexpr PyMethodDef Function(const char* name, PyCFunction function) noexcept {
  return {name, function, METH_VARARGS, nullptr};
}

}  // namespace
}  // namespace lutd::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python looks for this name.
PyMODINIT_FUNC PyInit__native() {
  namespace python = lutd::python;
  using python::Function;
  static std::array functions{
      Function("configure", python::Configure),
      Function("open_session", python::OpenSession),
      Function("close_session", python::CloseSession),
      Function("is_over", python::IsOver),
      Function("set_ping_times", python::SetPingTimes),
      Function("set_tuning", python::SetTuning),
      Function("allocate", python::Allocate),
      Function("is_in_buffer", python::IsInBuffer),
      Function("check_input", python::CheckInput),
      Function("has_late_write", python::HasLateWrite),
      Function("prepare", python::Prepare),
      Function("send", python::Send),
      Function("check_peer", python::CheckPeer),
      Function("finish", python::Finish),
      Function("end", python::End),
      Function("look_up", python::LookUp),
      Function("look_up_in_pieces", python::LookUpInPieces),
      Function("make_table", python::MakeTable),
      Function("write_table", python::WriteTable),
      Function("seal_table", python::SealTable),
      Function("read_table", python::ReadTable),
      Function("copy_table", python::CopyTable),
      Function("is_alike", python::IsAlike),
      Function("overwrite_table", python::OverwriteTable),
      Function("look_up_locally", python::LookUpLocally),
      Function("look_up_plainly", python::LookUpPlainly),
      Function("open_gpu", python::OpenGpu),
      Function("is_capturing", python::IsCapturing),
      Function("is_idle", python::IsIdle),
      Function("order_streams", python::OrderStreams),
      PyMethodDef{},
  };
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "lutd._native",
                                nullptr,
                                -1,
                                functions.data(),
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  lutd::lane::client::Keepalive::interruption = python::WithoutGil::CheckInterruption;
  return PyModule_Create(&definition);
}
