// The module lutd._native_readers, which binds the readers of lutd/files.h. It is apart from the
// native core, so that lanes need neither libzip nor ICU.
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "client/python/native/gil.h"
#include "client/python/native/objects.h"
#include "lutd/files.h"

namespace lutd::python {
namespace {

// `convert` returns a new reference.
PyObject* ToList(auto& items, const auto& convert) {
  Ref list(PyList_New(0));
  for (auto& item : items) {
    const Ref converted(list ? convert(item) : nullptr);
    if (!converted || PyList_Append(list.get(), converted.get()) != 0) return nullptr;
  }
  return list.release();
}

PyObject* ToText(const std::string& text) {
  return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
}

// These give the fields of the messages in proto/lutd/v1/grid.proto.
PyObject* ToFields(const Range& range) {
  return Py_BuildValue("{sdsd}", "first", range.first, "last", range.last);
}

PyObject* ToFields(const Knots& knots) {
  return Py_BuildValue("{sN}", "values", ToList(knots, PyFloat_FromDouble));
}

PyObject* ToFields(const Shaper& shaper) {
  return Py_BuildValue("{sNsN}", "domain", ToFields(shaper.domain), "values",
                       ToList(shaper.values, PyFloat_FromDouble));
}

PyObject* ToFields(const Axis& axis) {
  const std::string kind = std::string(axis.log ? "log_" : "") +
                           (std::holds_alternative<Range>(axis.positions) ? "range" : "knots");
  return Py_BuildValue("{sNsNsN}", kind.c_str(),
                       std::visit([](const auto& any) { return ToFields(any); }, axis.positions),
                       "shaper", axis.shaper ? ToFields(*axis.shaper) : None(), "name",
                       ToText(axis.name));
}

PyObject* ToFields(const Grid& grid) {
  return Py_BuildValue("{sNsisisi}", "axes",
                       ToList(grid.axes, [](const Axis& axis) { return ToFields(axis); }),
                       "per_channel", static_cast<int>(grid.per_channel), "outside",
                       static_cast<int>(grid.outside), "color", static_cast<int>(grid.color));
}

// Hands the data over with no copy.
PyObject* HandOver(Tensor& tensor) {
  using Data = std::vector<std::byte>;
  auto* const data = new Data(std::move(tensor.bytes));
  const auto address = reinterpret_cast<uintptr_t>(data->data());
  const uint64_t size_bytes = data->size();
  PyObject* const owner = PyCapsule_New(data, nullptr, [](PyObject* capsule) {
    delete static_cast<Data*>(PyCapsule_GetPointer(capsule, nullptr));
  });
  return Py_BuildValue("NNKK", ToTuple(tensor.spec), owner, address, size_bytes);
}

PyObject* ToTable(NamedTensor& table) {
  return Py_BuildValue("NNNN", ToText(table.name), HandOver(table.tensor), ToFields(table.grid),
                       table.keys ? HandOver(*table.keys) : None());
}

PyObject* ReadFile(PyObject* /*module*/, PyObject* arguments) {
  const char* path = nullptr;
  const char* tensor = nullptr;
  uint8_t dtype = 0;
  int64_t header = 0;
  char delimiter = 0;
  char decimal = 0;
  PyObject* columns = nullptr;
  const char* key_column = nullptr;
  ReadOptions options;
  if (PyArg_ParseTuple(arguments, "yzbILccO!zO", &path, &tensor, &dtype, &options.axes, &header,
                       &delimiter, &decimal, &PyList_Type, &columns, &key_column,
                       &package.make_error) == 0) {
    return nullptr;
  }
  if (tensor != nullptr) options.tensor = tensor;
  if (dtype != 0) options.dtype = static_cast<DType>(dtype);
  if (header >= 0) options.text.header = header;
  if (delimiter != 0) options.text.delimiter = delimiter;
  if (decimal != 0) options.text.decimal = decimal;
  if (key_column != nullptr) options.text.key_column = key_column;
  for (Py_ssize_t i = 0; i < PyList_Size(columns); ++i) {
    const char* column = nullptr;
    if (PyArg_Parse(PyList_GetItem(columns, i), "s", &column) == 0) return nullptr;
    options.text.columns.emplace_back(column);
  }
  absl::StatusOr<FileContents> file;
  {
    const WithoutGil unlocked;
    file = ReadTensors(path, options);
  }
  if (!file.ok()) return Raise(file.status());
  const Ref tables(ToList(file->tensors, ToTable));
  return tables ? Py_BuildValue("ON", tables.get(), ToList(file->warnings, ToText)) : nullptr;
}

}  // namespace
}  // namespace lutd::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python looks for this name.
PyMODINIT_FUNC PyInit__native_readers() {
  static std::array functions{PyMethodDef{"read", lutd::python::ReadFile, METH_VARARGS, nullptr},
                              PyMethodDef{}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "lutd._native_readers",
                                nullptr,
                                -1,
                                functions.data(),
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  return PyModule_Create(&definition);
}
