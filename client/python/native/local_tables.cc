// Tables in this process, and lookups in them.
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/python/native/functions.h"
#include "client/python/native/gil.h"
#include "client/python/native/lookups.h"
#include "common/checks.h"
#include "common/lookup_checks.h"
#include "kernels/local/lookup.h"
#include "kernels/local/table.h"

namespace lutd::python {
namespace {

// Unlike a Handle, it also serves the child of a fork.
using SharedTable = std::shared_ptr<local::Table>;
constexpr const char* kTableCapsule = "lutd.table";

// The converter to a local::Table*.
int UnwrapTable(PyObject* capsule, void* table) {
  auto* const held = static_cast<SharedTable*>(PyCapsule_GetPointer(capsule, kTableCapsule));
  if (held != nullptr) *static_cast<local::Table**>(table) = held->get();
  return held != nullptr ? 1 : 0;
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

// The converter to local::Extras.
int ParseExtras(PyObject* tuple, void* parsed) {
  PyObject* padding = nullptr;
  int has_last_offset = 0;
  int refuses_negative = 0;
  if (PyArg_Parse(tuple, "(Opp)", &padding, &has_last_offset, &refuses_negative) == 0) return 0;
  auto& extras = *static_cast<local::Extras*>(parsed);
  extras = {.include_last_offset = has_last_offset != 0, .refuse_negative = refuses_negative != 0};
  return padding == Py_None ? 1 : PyArg_Parse(padding, "L", &extras.padding_index.emplace());
}

PyObject* RaiseAbout(const std::string& name, const absl::Status& error) {
  return Raise(name.empty() ? error : AboutTable(name, error), /*is_from_daemon=*/false);
}

}  // namespace

PyObject* MakeTable(PyObject* /*module*/, PyObject* arguments) {
  const char* name = nullptr;
  PyObject* description = nullptr;
  Grid grid;
  PyObject* base_capsule = nullptr;
  TensorView like;
  local::Table* base = nullptr;
  if (PyArg_ParseTuple(arguments, "sOO&O", &name, &description, ParseGrid, &grid, &base_capsule) ==
          0 ||
      !ReadDescribedTensor(description, like) ||
      (base_capsule != Py_None && UnwrapTable(base_capsule, static_cast<void*>(&base)) == 0)) {
    return nullptr;
  }
  absl::StatusOr<SharedTable> table;
  {
    const WithoutGil unlocked;
    table = base != nullptr ? local::Table::Create(like.spec, std::move(grid), *base)
                            : local::Table::Create(like.spec, std::move(grid));
  }
  if (!table.ok()) return RaiseAbout(name, table.status());
  const Bytes rows = (*table)->bytes();
  PyObject* const capsule =
      PyCapsule_New(new SharedTable(*std::move(table)), kTableCapsule, [](PyObject* self) {
        delete static_cast<SharedTable*>(PyCapsule_GetPointer(self, kTableCapsule));
      });
  return Py_BuildValue("N(KK)", capsule, reinterpret_cast<uintptr_t>(rows.data()), rows.size());
}

PyObject* WriteTable(PyObject* /*module*/, PyObject* arguments) {
  local::Table* table = nullptr;
  uint64_t offset = 0;
  Py_buffer data;
  if (PyArg_ParseTuple(arguments, "O&Ky*", UnwrapTable, &table, &offset, &data) == 0)
    return nullptr;
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = table->Write(offset, Bytes(static_cast<const std::byte*>(data.buf), data.len));
  }
  PyBuffer_Release(&data);
  return status.ok() ? None() : RaiseAbout("", status);
}

PyObject* LookUpLocally(PyObject* /*module*/, PyObject* arguments) {
  local::Table* table = nullptr;
  PyObject* list = nullptr;
  local::Extras extras;
  PyObject* make_output = nullptr;
  if (PyArg_ParseTuple(arguments, "O&OO&O", UnwrapTable, &table, &list, ParseExtras, &extras,
                       &make_output) == 0) {
    return nullptr;
  }
  auto requests = ReadLookups(list, ReadDescribedTensor);
  if (!requests || requests->size() != 1) {
    return Raise(absl::InternalError("a lookup is malformed"));
  }
  const std::string name = TableOf(requests->front());
  const absl::StatusOr<local::Lookup> lookup =
      local::Lookup::Check(*table, std::move(requests->front()), extras);
  if (!lookup.ok()) return RaiseAbout(name, lookup.status());

  const TensorSpec& result = lookup->result();
  const Ref span(PyObject_CallFunction(make_output, "iN", static_cast<int>(result.dtype),
                                       ToTuple(result.shape)));
  Bytes out;
  if (!span || ParseSpan(span.get(), &out) == 0) return nullptr;
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = lookup->Run({const_cast<std::byte*>(out.data()), out.size()});
  }
  return status.ok() ? None() : RaiseAbout(name, status);
}

}  // namespace lutd::python
