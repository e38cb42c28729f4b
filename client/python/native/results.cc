#include "client/python/native/results.h"

#include <algorithm>

namespace lutd::python {

bool Results::Add(const TensorSpec& spec, std::byte*& to) {
  if (!arrays_) return false;
  if (out_ != Py_None && spec == out_view_.spec) {
    to = const_cast<std::byte*>(out_view_.bytes.data());
    return PyTuple_SetItem(arrays_.get(), added_++, Py_NewRef(out_)) == 0;
  }
  PyObject* const dtype = PyTuple_GetItem(package.dtypes, static_cast<int>(spec.dtype));
  if (dtype == nullptr) return false;
  Ref array;
  if (out_ != Py_None || dtype == Py_None) {
    const uint64_t size_bytes = std::min<uint64_t>(spec.size_bytes(), PY_SSIZE_T_MAX);
    array.reset(PyByteArray_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size_bytes)));
    unconverted_.emplace_back(added_, spec);
  } else if (const Ref shape(ToTuple(spec.shape)); shape) {
    array.reset(PyObject_CallFunctionObjArgs(package.empty, shape.get(), dtype, nullptr));
  }
  Py_buffer buffer;
  if (!array || PyObject_GetBuffer(array.get(), &buffer, PyBUF_WRITABLE) != 0) return false;
  to = static_cast<std::byte*>(buffer.buf);
  PyBuffer_Release(&buffer);
  return PyTuple_SetItem(arrays_.get(), added_++, array.release()) == 0;
}

PyObject* Results::Finish(uint64_t generation) {
  for (const auto& [place, spec] : unconverted_) {
    PyObject* const array = PyObject_CallFunction(package.make_array, "NOO", ToTuple(spec),
                                                  PyTuple_GetItem(arrays_.get(), place), out_);
    if (array == nullptr || PyTuple_SetItem(arrays_.get(), place, array) != 0) return nullptr;
  }
  return Py_BuildValue("KO", generation, arrays_.get());
}

}  // namespace lutd::python
