// Python's objects, as the native core holds them. Everything here needs the GIL.
//
// As in Python's own API, a function that fails sets an exception, and returns null or false.
#pragma once

// Python 3.11's stable ABI, so that one build loads in every later release.
#define Py_LIMITED_API 0x030B0000  // NOLINT(modernize-macro-to-enum)
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>
#include <memory>
#include <typeinfo>

#include "absl/status/status.h"
#include "client/lane/mappings.h"
#include "lutd/tensor.h"

namespace lutd::python {

// Owns one reference.
struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Ref = std::unique_ptr<PyObject, Decref>;

// What the package lends to the native core. `configure` in _native.pyi describes each.
struct Package {
  PyObject* ndarray;
  PyObject* empty;
  PyObject* dtypes;
  PyObject* modes;
  PyObject* reduces;
  PyObject* methods;
  PyObject* outsides;
  PyObject* view;
  PyObject* make_array;
  PyObject* make_error;
  PyObject* closed_error;
};
inline Package package;

// These raise a `lutd.Error`, unless an exception is set already, and return null.
PyObject* Raise(const absl::Status& error, bool is_from_daemon);
PyObject* Raise(const absl::Status& error);  // It is from the daemon if it has a reason.
PyObject* RaiseClosed();

inline PyObject* None() { return Py_NewRef(Py_None); }
PyObject* ToTuple(const Shape& shape);
// (dtype, shape, the record's size, the record's description)
PyObject* ToTuple(const TensorSpec& spec);

// Converters for PyArg_ParseTuple's "O&".
int ParseTime(PyObject* monotonic_seconds, void* deadline);  // To a Link::Deadline.
int ParseSpan(PyObject* address_and_size, void* bytes);      // To Bytes.
int ParseConsistency(PyObject* min_and_at, void* consistency);

// The base of what Python holds as an opaque handle, and what only its own process may touch.
struct Handle {
  bool is_inherited() const { return forks != lane::client::Forks(); }

  const uint64_t forks = lane::client::Forks();
};

// Gives the handle to Python. The child of a fork never destroys one of its parent's.
template <class T>
PyObject* Wrap(std::unique_ptr<T> handle) {
  return PyCapsule_New(handle.release(), typeid(T).name(), [](PyObject* capsule) {
    auto* const held = static_cast<T*>(PyCapsule_GetPointer(capsule, typeid(T).name()));
    if (!held->is_inherited()) delete held;
  });
}

// The converter to a T*.
template <class T>
int Unwrap(PyObject* capsule, void* handle) {
  auto* const held = static_cast<T*>(PyCapsule_GetPointer(capsule, typeid(T).name()));
  if (held == nullptr) return 0;
  if (held->is_inherited()) {
    Raise(absl::FailedPreconditionError("a forked child cannot go on with its parent's call"));
    return 0;
  }
  *static_cast<T**>(handle) = held;
  return 1;
}

}  // namespace lutd::python
