// Lookups in local tables.
#include <bit>
#include <utility>
#include <vector>

#include "client/python/native/functions.h"
#include "client/python/native/gil.h"
#include "client/python/native/local_tables.h"
#include "client/python/native/lookups.h"
#include "kernels/local/gpu_status.h"
#include "kernels/local/lookup.h"

namespace lutd::python {
namespace {

// Checks the request, has Python make its output, and adds it to `lookups`.
bool AddLookup(PyObject* context, LookupRequest request, std::vector<local::Lookup>& lookups) {
  local::Table* table = nullptr;
  PyObject* allocate = nullptr;
  PyObject* padding = nullptr;
  int has_last_offset = 0;
  int refuses_negative = 0;
  if (context == nullptr || PyArg_ParseTuple(context, "O&OOpp", UnwrapTable, &table, &allocate,
                                             &padding, &has_last_offset, &refuses_negative) == 0) {
    return false;
  }
  local::Extras extras{.include_last_offset = has_last_offset != 0,
                       .refuse_negative = refuses_negative != 0};
  if (padding != Py_None && PyArg_Parse(padding, "L", &extras.padding_index.emplace()) == 0)
    return false;
  absl::StatusOr<local::Lookup> lookup = local::Lookup::Check(*table, std::move(request), extras);
  if (!lookup.ok()) return NoneOrRaise(lookup.status()) != nullptr;

  const TensorSpec& result = lookup->result();
  const Ref span(
      PyObject_CallFunction(allocate, "iN", static_cast<int>(result.dtype), ToTuple(result.shape)));
  Bytes out;
  if (!span || ParseSpan(span.get(), &out) == 0) return false;
  const absl::Status status = lookup->SetOutput({const_cast<std::byte*>(out.data()), out.size()});
  if (!status.ok()) return NoneOrRaise(status) != nullptr;
  lookups.push_back(*std::move(lookup));
  return true;
}

}  // namespace

PyObject* LookUpLocally(PyObject* /*module*/, PyObject* arguments) {
  PyObject* forms = nullptr;
  PyObject* contexts = nullptr;
  StreamOptions options;
  int asserts = 0;
  if (PyArg_ParseTuple(arguments, "OOO&p", &forms, &contexts, ParseStream, &options.stream,
                       &asserts) == 0) {
    return nullptr;
  }
  options.on_error = asserts != 0 ? OnError::kAssert : OnError::kRaise;
  auto requests = ReadLookups(forms, ReadDescribedTensor);
  if (!requests) return Raise(absl::InternalError("a lookup is malformed"));
  std::vector<local::Lookup> lookups;
  lookups.reserve(requests->size());
  for (LookupRequest& request : *requests) {
    if (!AddLookup(PyList_GetItem(contexts, std::ssize(lookups)), std::move(request), lookups))
      return nullptr;
  }
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = local::Lookup::Run(lookups, options);
  }
  return NoneOrRaise(status);
}

PyObject* LookUpPlainly(PyObject* /*module*/, PyObject* arguments) {
  local::Table* table = nullptr;
  PyObject* forms = nullptr;
  uint64_t out = 0;
  CudaStream stream = nullptr;
  int asserts = 0;
  int refuses_negative = 0;
  if (PyArg_ParseTuple(arguments, "O&OKO&pp", UnwrapTable, &table, &forms, &out, ParseStream,
                       &stream, &asserts, &refuses_negative) == 0) {
    return nullptr;
  }
  auto requests = ReadLookups(forms, ReadDescribedTensor);
  if (!requests || requests->size() != 1)
    return Raise(absl::InternalError("a lookup is malformed"));
  absl::StatusOr<local::Lookup> lookup = local::Lookup::Check(
      *table, std::move(requests->front()), {.refuse_negative = refuses_negative != 0});
  bool is_capturing = false;
  if (!lookup.ok() ||
      !lookup->SetOutput({std::bit_cast<std::byte*>(out), lookup->result().size_bytes()}).ok() ||
      !local::OnGpu([&] { is_capturing = table->gpu()->IsCapturing(stream); }).ok() ||
      is_capturing) {
    return PyBool_FromLong(0);
  }
  absl::Status status;
  {
    const WithoutGil unlocked;
    status = local::Lookup::Run({&*lookup, 1},
                                {stream, asserts != 0 ? OnError::kAssert : OnError::kRaise});
  }
  return status.ok() ? PyBool_FromLong(1) : NoneOrRaise(status);
}

}  // namespace lutd::python
