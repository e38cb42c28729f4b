#include "client/python/native/lookups.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <type_traits>

namespace lutd::python {
namespace {

// Takes a tuple's items in order. Each method returns false if the next one is of another kind.
class Items {
 public:
  Items(PyObject* tuple, TensorReader read_tensor) : tuple_(tuple), read_tensor_(read_tensor) {}

  bool Read(LookupRequest& lookup) {
    PyObject* const kind = Next();
    switch (kind == nullptr ? -1 : PyLong_AsLong(kind)) {
      case 0: {
        auto& gather = lookup.emplace<GatherRequest>();
        return Read(gather.table) && Read(gather.indices) && Read(gather.mode, package.modes);
      }
      case 1: {
        auto& pool = lookup.emplace<PoolRequest>();
        return Read(pool.table) && Read(pool.indices) && Read(pool.offsets) && Read(pool.weights) &&
               Read(pool.reduce, package.reduces) && Read(pool.skip_negative) &&
               Read(pool.skip_absent);
      }
      case 2: {
        auto& interp = lookup.emplace<InterpRequest>();
        return Read(interp.table) && Read(interp.points) && Read(interp.method, package.methods) &&
               Read(interp.dtype) && Read(interp.outside, package.outsides) &&
               Read(interp.scale_points) && Read(interp.scale_result) &&
               ReadRest(interp.coordinates);
      }
      case 3: {
        auto& find = lookup.emplace<FindRequest>();
        return Read(find.table) && Read(find.keys) && Read(find.presence);
      }
      default:
        return false;
    }
  }

 private:
  PyObject* Next() { return PyTuple_GetItem(tuple_, next_++); }

  bool Read(std::string& text) {
    PyObject* const item = Next();
    Py_ssize_t size = 0;
    const char* const utf8 = item == nullptr ? nullptr : PyUnicode_AsUTF8AndSize(item, &size);
    if (utf8 != nullptr) text.assign(utf8, size);
    return utf8 != nullptr;
  }

  bool Read(bool& flag) {
    PyObject* const item = Next();
    flag = item == Py_True;
    return flag || item == Py_False;
  }

  bool Read(TensorView& tensor) {
    PyObject* const item = Next();
    return item != nullptr && read_tensor_(item, tensor);
  }

  bool Read(DType& dtype) { return ToEnum(Next(), dtype); }

  // Reads an option's name, by a dict of its numbers.
  template <class Enum>
    requires std::is_enum_v<Enum>
  bool Read(Enum& value, PyObject* numbers) {
    PyObject* const item = Next();
    return item != nullptr && ToEnum(PyDict_GetItemWithError(numbers, item), value);
  }

  template <class T>
  bool Read(std::optional<T>& value, auto... how) {
    if (PyTuple_GetItem(tuple_, next_) != Py_None) return Read(value.emplace(), how...);
    ++next_;
    return true;
  }

  bool ReadRest(std::vector<std::string>& texts) {
    while (next_ < PyTuple_Size(tuple_)) {
      if (!Read(texts.emplace_back())) return false;
    }
    return true;
  }

  template <class Enum>
  static bool ToEnum(PyObject* number, Enum& value) {
    const int64_t read = number == nullptr ? -1 : PyLong_AsLong(number);
    value = static_cast<Enum>(read);
    return read >= 0;
  }

  PyObject* const tuple_;
  const TensorReader read_tensor_;
  Py_ssize_t next_ = 0;
};

// A buffer's format is one of the struct module's letters, which may follow a byte order.
std::optional<DType> DTypeOf(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  if (format.starts_with('<')) format.remove_prefix(1);
  if (format.size() != 1) return std::nullopt;
  const auto is_among = [&](std::string_view letters) {
    return letters.find(format[0]) != std::string_view::npos;
  };
  const auto of_its_size = [&](DType one_byte) {
    return static_cast<DType>(static_cast<int>(one_byte) +
                              std::countr_zero<size_t>(buffer.itemsize));
  };
  if (is_among("bhilq")) return of_its_size(DType::kInt8);
  if (is_among("BHILQ")) return of_its_size(DType::kUint8);
  if (format == "?") return DType::kBool;
  if (format == "e") return DType::kFloat16;
  if (format == "f") return DType::kFloat32;
  if (format == "d") return DType::kFloat64;
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<LookupRequest>> ReadLookups(PyObject* list, TensorReader read_tensor) {
  const Py_ssize_t count = PyList_Size(list);
  if (count < 0) return std::nullopt;
  std::vector<LookupRequest> lookups(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!Items(PyList_GetItem(list, i), read_tensor).Read(lookups[i])) return std::nullopt;
  }
  return lookups;
}

bool ReadDescribedTensor(PyObject* description, TensorView& tensor) {
  static_assert(sizeof(DType) == 1);
  PyObject* shape = nullptr;
  if (PyArg_Parse(description, "(bO!KO&)", &tensor.spec.dtype, &PyTuple_Type, &shape,
                  &tensor.spec.record.size_bytes, ParseSpan, &tensor.bytes) == 0) {
    return false;
  }
  for (Py_ssize_t axis = 0; axis < PyTuple_Size(shape); ++axis) {
    tensor.spec.shape.push_back(PyLong_AsSize_t(PyTuple_GetItem(shape, axis)));
  }
  return PyErr_Occurred() == nullptr;
}

bool ArrayReader::Read(PyObject* array, TensorView& tensor, bool is_written) {
  // A subclass, such as a masked array, may mean more than its data says.
  const bool is_ndarray = reinterpret_cast<PyObject*>(Py_TYPE(array)) == package.ndarray;
  Ref view(is_ndarray ? Py_NewRef(array)
                      : PyObject_CallFunctionObjArgs(package.view, array, nullptr));
  if (!view || view.get() == Py_None) return false;
  if (!is_ndarray && PyTuple_Check(view.get()) != 0) {
    if (!ReadDescribedTensor(view.get(), tensor)) return false;
    on_device_.push_back(tensor.bytes.data());
    arrays_.emplace_back(Py_NewRef(array));
    return true;
  }
  Py_buffer buffer;
  const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (is_written ? PyBUF_WRITABLE : 0);
  if (PyObject_GetBuffer(view.get(), &buffer, flags) != 0) return false;
  const std::optional<DType> dtype = DTypeOf(buffer);
  if (dtype) {
    tensor.spec = {*dtype, Shape(buffer.shape, buffer.shape + buffer.ndim)};
    tensor.bytes = {static_cast<const std::byte*>(buffer.buf), static_cast<size_t>(buffer.len)};
    arrays_.push_back(std::move(view));  // An ndarray's data stays put while it is referred to.
  }
  PyBuffer_Release(&buffer);
  return dtype.has_value();
}

bool ArrayReader::IsOnDevice(const TensorView& tensor) const {
  return std::ranges::find(on_device_, tensor.bytes.data()) != on_device_.end();
}

}  // namespace lutd::python
