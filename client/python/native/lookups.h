// Reads lookups from the tuples that _native.pyi describes.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/python/native/objects.h"
#include "lutd/lookup.h"

namespace lutd::python {

using TensorReader = absl::FunctionRef<bool(PyObject*, TensorView&)>;

// Returns nothing if a tensor or an option is not of the expected kind. An exception may be set.
std::optional<std::vector<LookupRequest>> ReadLookups(PyObject* list, TensorReader read_tensor);

// Reads (dtype, shape, the record's size, span), which the package has made.
bool ReadDescribedTensor(PyObject* description, TensorView& tensor);

// Reads a user's own arrays, if they are contiguous, and either hold booleans, integers or floats
// of NumPy's or lie in a device buffer. What it has read stays valid for as long as it exists.
class ArrayReader {
 public:
  bool Read(PyObject* array, TensorView& tensor, bool is_written = false);

  bool uses_device() const { return !on_device_.empty(); }
  // If so, this process must not touch the tensor's bytes.
  bool IsOnDevice(const TensorView& tensor) const;

 private:
  std::vector<Ref> arrays_;
  std::vector<const std::byte*> on_device_;  // Where each such array starts.
};

}  // namespace lutd::python
