// Makes the arrays that a call returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "client/python/native/objects.h"

namespace lutd::python {

class Results {
 public:
  // `out` is None, or the user's array for the only result, whose data is at `out_view`.
  Results(PyObject* out, const TensorView& out_view, size_t count)
      : out_(out), out_view_(out_view), arrays_(PyTuple_New(static_cast<Py_ssize_t>(count))) {}

  // Makes room for the next result, and sets `to` to where its bytes go. That is not cleared.
  bool Add(const TensorSpec& spec, std::byte*& to);
  // Returns (generation, arrays), once all the bytes are there.
  PyObject* Finish(uint64_t generation);

 private:
  PyObject* const out_;
  const TensorView& out_view_;
  const Ref arrays_;
  Py_ssize_t added_ = 0;
  // The places in `arrays_` that hold a bytearray, which Python has yet to convert or to refuse.
  std::vector<std::pair<Py_ssize_t, TensorSpec>> unconverted_;
};

}  // namespace lutd::python
