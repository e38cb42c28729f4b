// Making, filling and copying local tables.
#include "client/python/native/local_tables.h"

#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/python/native/functions.h"
#include "client/python/native/gil.h"
#include "client/python/native/lookups.h"
#include "kernels/local/lookup.h"

namespace lutd::python {
namespace {

// Unlike a Handle, it also serves the child of a fork.
using SharedTable = std::shared_ptr<local::Table>;
constexpr const char* kTableCapsule = "lutd.table";

// Makes a table with the GIL released, and gives it to Python.
PyObject* WrapNewTable(std::string_view name, const auto& make) {
  absl::StatusOr<SharedTable> table;
  {
    const WithoutGil unlocked;
    table = make();
  }
  if (!table.ok()) return NoneOrRaise(local::Named(name, table.status()));
  return PyCapsule_New(new SharedTable(*std::move(table)), kTableCapsule, [](PyObject* self) {
    delete static_cast<SharedTable*>(PyCapsule_GetPointer(self, kTableCapsule));
  });
}

// Calls `use` with the buffer's bytes and the GIL released, and then gives the buffer back.
PyObject* WithBuffer(Py_buffer& buffer, const auto& use) {
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = use(std::span(static_cast<std::byte*>(buffer.buf), buffer.len));
  }
  PyBuffer_Release(&buffer);
  return NoneOrRaise(status);
}

// The converter from bytes to a vector of doubles.
int ParseDoubles(PyObject* bytes, void* doubles) {
  const char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyArg_Parse(bytes, "y#", &data, &size) == 0) return 0;
  auto& values = *static_cast<std::vector<double>*>(doubles);
  values.resize(size / sizeof(double));
  if (!values.empty()) std::memcpy(values.data(), data, values.size() * sizeof(double));
  return 1;
}

bool ReadAxis(PyObject* tuple, Axis& axis) {
  const char* name = nullptr;
  Py_ssize_t name_size = 0;
  int is_log = 0;
  int is_range = 0;
  Knots numbers;
  PyObject* shaper = nullptr;
  if (PyArg_Parse(tuple, "(s#ppO&O)", &name, &name_size, &is_log, &is_range, ParseDoubles, &numbers,
                  &shaper) == 0) {
    return false;
  }
  axis = {.positions = numbers, .log = is_log != 0, .name = std::string(name, name_size)};
  if (is_range != 0 && numbers.size() == 2) axis.positions = Range{numbers[0], numbers[1]};
  if (shaper == Py_None) return true;
  auto& [domain, values] = axis.shaper.emplace();
  return PyArg_Parse(shaper, "(ddO&)", &domain.first, &domain.last, ParseDoubles, &values) != 0;
}

// The converter to a Grid.
int ParseGrid(PyObject* tuple, void* parsed) {
  auto& grid = *static_cast<Grid*>(parsed);
  PyObject* axes = nullptr;
  int per_channel = 0;
  int color = 0;
  static_assert(sizeof grid.outside == 1);
  if (PyArg_Parse(tuple, "(O!pbp)", &PyList_Type, &axes, &per_channel, &grid.outside, &color) ==
      0) {
    return 0;
  }
  grid.per_channel = per_channel != 0;
  grid.color = color != 0;
  for (Py_ssize_t i = 0; i < PyList_Size(axes); ++i) {
    if (!ReadAxis(PyList_GetItem(axes, i), grid.axes.emplace_back())) return 0;
  }
  return 1;
}

// The converter to a Schema.
int ParseSchema(PyObject* tuple, void* parsed) {
  auto& schema = *static_cast<Schema*>(parsed);
  uint8_t key_dtype = 0;
  int has_default = 0;
  static_assert(sizeof schema.quantization == 1);
  if (PyArg_Parse(tuple, "(bpb)", &key_dtype, &has_default, &schema.quantization) == 0) return 0;
  if (key_dtype != 0) schema.key_dtype = static_cast<DType>(key_dtype);
  schema.has_default = has_default != 0;
  return 1;
}

}  // namespace

int UnwrapTable(PyObject* capsule, void* table) {
  void* const held = capsule == Py_None ? nullptr : PyCapsule_GetPointer(capsule, kTableCapsule);
  *static_cast<local::Table**>(table) =
      held != nullptr ? static_cast<SharedTable*>(held)->get() : nullptr;
  return PyErr_Occurred() == nullptr ? 1 : 0;
}

PyObject* MakeTable(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  PyObject* description = nullptr;
  Grid grid;
  Schema schema;
  local::Gpu* gpu = nullptr;
  local::Table* last = nullptr;
  int keeps_rows = 0;
  TensorView like;
  if (PyArg_ParseTuple(arguments, "sOO&O&O&O&p", &name, &description, ParseGrid, &grid, ParseSchema,
                       &schema, UnwrapGpu, &gpu, UnwrapTable, &last, &keeps_rows) == 0 ||
      !ReadDescribedTensor(description, like)) {
    return nullptr;
  }
  return WrapNewTable(name, [&] {
    return last != nullptr ? last->Next(like.spec, std::move(grid), keeps_rows != 0, schema)
                           : local::Table::Create(like.spec, std::move(grid), gpu, schema);
  });
}

PyObject* WriteTable(PyObject* /*module*/, PyObject* arguments) {
  local::Table* table = nullptr;
  uint64_t offset = 0;
  Py_buffer data;
  if (PyArg_ParseTuple(arguments, "O&Ky*", UnwrapTable, &table, &offset, &data) == 0)
    return nullptr;
  return WithBuffer(data, [&](Bytes bytes) { return table->Write(offset, bytes); });
}

PyObject* SealTable(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  local::Table* table = nullptr;
  if (PyArg_ParseTuple(arguments, "sO&", &name, UnwrapTable, &table) == 0) return nullptr;
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = table->Seal();
  }
  return NoneOrRaise(status.ok() ? status : local::Named(name, status));
}

PyObject* ReadTable(PyObject* /*module*/, PyObject* arguments) {
  local::Table* table = nullptr;
  Py_buffer rows;
  if (PyArg_ParseTuple(arguments, "O&w*", UnwrapTable, &table, &rows) == 0) return nullptr;
  return WithBuffer(rows, [&](std::span<std::byte> bytes) { return table->Read(bytes); });
}

PyObject* CopyTable(PyObject* /*module*/, PyObject* arguments) {
  local::Table* table = nullptr;
  if (PyArg_ParseTuple(arguments, "O&", UnwrapTable, &table) == 0) return nullptr;
  return WrapNewTable("", [&] {
    return table->Next(table->spec(), table->grid(), /*keeps_rows=*/true, table->schema());
  });
}

PyObject* IsAlike(PyObject* /*module*/, PyObject* arguments) {
  local::Table* one = nullptr;
  local::Table* other = nullptr;
  if (PyArg_ParseTuple(arguments, "O&O&", UnwrapTable, &one, UnwrapTable, &other) == 0)
    return nullptr;
  return PyBool_FromLong(one->IsAlike(*other) ? 1 : 0);
}

PyObject* OverwriteTable(PyObject* /*module*/, PyObject* arguments) {
  local::Table* to = nullptr;
  local::Table* from = nullptr;
  CudaStream stream = nullptr;
  if (PyArg_ParseTuple(arguments, "O&O&O&", UnwrapTable, &to, UnwrapTable, &from, ParseStream,
                       &stream) == 0) {
    return nullptr;
  }
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = to->Overwrite(*from, stream);
  }
  return NoneOrRaise(status);
}

}  // namespace lutd::python
