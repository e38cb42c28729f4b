// .safetensors files: the length of a header, the header in JSON, and the tensors' bytes.
#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "client/formats/file_io.h"
#include "client/formats/formats.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

using Json = nlohmann::json;
using DtypeName = std::pair<std::string_view, DType>;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr std::string_view kMetadata = "__metadata__";

constexpr auto kDtypeNames = std::to_array<DtypeName>({
    {"BOOL", DType::kBool},
    {"I8", DType::kInt8},
    {"I16", DType::kInt16},
    {"I32", DType::kInt32},
    {"I64", DType::kInt64},
    {"U8", DType::kUint8},
    {"U16", DType::kUint16},
    {"U32", DType::kUint32},
    {"U64", DType::kUint64},
    {"F8_E4M3", DType::kFloat8E4M3},
    {"F8_E5M2", DType::kFloat8E5M2},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBfloat16},
    {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},
    {"C64", DType::kComplex64},
});

struct Entry {
  std::string name;
  std::string type_code;
  Shape shape;
  uint64_t begin = 0;  // From the end of the header.
  uint64_t end = 0;
};

// Returns the list at `key`, or nothing unless it is a list of unsigned integers.
std::optional<Shape> SizesAt(const Json& object, const char* key) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array()) return std::nullopt;
  Shape sizes;
  for (const Json& size : *list) {
    if (!size.is_number_unsigned()) return std::nullopt;
    sizes.push_back(size.get<uint64_t>());
  }
  return sizes;
}

// Returns the header's entries, in the order of their data.
absl::StatusOr<std::vector<Entry>> ParseHeader(const std::string& text, uint64_t data_bytes) {
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) return Invalid("its header is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& [name, value] : header.get_ref<const Json::object_t&>()) {
    if (name == kMetadata) continue;
    const auto dtype = value.find("dtype");
    const std::optional<Shape> shape = SizesAt(value, "shape");
    const std::optional<Shape> offsets = SizesAt(value, "data_offsets");
    if (dtype == value.end() || !dtype->is_string() || !shape || !offsets || offsets->size() != 2 ||
        offsets->front() > offsets->back()) {
      return Invalid("tensor ", Quote(name),
                     " needs a dtype, a shape and two data_offsets in order");
    }
    entries.push_back({name, dtype->get<std::string>(), *shape, offsets->front(), offsets->back()});
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });

  // The format allows no gaps, so this also catches a tensor hidden by another of the same name.
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      return Invalid("tensor ", Quote(entry.name), " starts at byte ", entry.begin,
                     " of the data, but those before it end at ", end);
    }
    end = entry.end;
  }
  if (end != data_bytes) {
    return Invalid(end > data_bytes ? "it is cut short: " : "", "its tensors take ", end,
                   " bytes, and ", data_bytes, " are there");
  }
  return entries;
}

absl::StatusOr<Tensor> ReadEntry(std::istream& file, uint64_t data_start, const Entry& entry) {
  const auto* const code = std::ranges::find(kDtypeNames, entry.type_code, &DtypeName::first);
  if (code == kDtypeNames.end()) {
    return Invalid("tensor ", Quote(entry.name), " has dtype ", Quote(entry.type_code),
                   ", which a table cannot");
  }
  const TensorSpec spec{code->second, entry.shape};
  if (spec.size_bytes() != entry.end - entry.begin) {
    return Invalid("tensor ", Quote(entry.name), " has ", entry.end - entry.begin, " bytes, but ",
                   ToString(spec), " takes ", spec.size_bytes());
  }
  LUTD_ASSIGN_OR_RETURN(Tensor tensor, ReserveTensor(spec));
  file.seekg(static_cast<std::streamoff>(data_start + entry.begin));
  LUTD_RETURN_IF_ERROR(ReadExactly(file, spec.size_bytes(), "data", tensor.bytes));
  return tensor;
}

std::string SomeNames(const std::vector<Entry>& entries) {
  constexpr size_t kMaxShown = 8;
  std::string names = Quote(entries[0].name);
  for (size_t i = 1; i < std::min(entries.size(), kMaxShown); ++i) {
    absl::StrAppend(&names, ", ", Quote(entries[i].name));
  }
  if (entries.size() <= kMaxShown) return names;
  return absl::StrCat(names, " and ", entries.size() - kMaxShown, " more");
}

}  // namespace

absl::StatusOr<FileContents> ParseSafetensors(std::istream& file,
                                              const std::optional<std::string>& only) {
  std::string length_field;
  uint64_t length = 0;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, sizeof length, "header's length", length_field));
  std::memcpy(&length, length_field.data(), sizeof length);
  if (length > kMaxHeaderBytes) {
    return Invalid("it is not a .safetensors file: it starts with ", Quote(length_field));
  }
  std::string header;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, length, "header", header));
  const uint64_t data_start = sizeof length + length;
  if (!file.seekg(0, std::ios::end)) return Invalid("a .safetensors file cannot be a pipe");
  const auto size_bytes = static_cast<uint64_t>(file.tellg());
  LUTD_ASSIGN_OR_RETURN(const std::vector<Entry> entries,
                        ParseHeader(header, size_bytes - data_start));
  if (entries.empty()) return Invalid("it has no tensors");

  FileContents contents;
  for (const Entry& entry : entries) {
    if (only && entry.name != *only) continue;
    LUTD_ASSIGN_OR_RETURN(Tensor tensor, ReadEntry(file, data_start, entry));
    contents.tensors.push_back({entry.name, std::move(tensor)});
  }
  if (only && contents.tensors.empty()) {
    return absl::NotFoundError(
        absl::StrCat("it has no tensor named ", Quote(*only), ", only ", SomeNames(entries)));
  }
  return contents;
}

absl::Status WriteSafetensors(const std::filesystem::path& path, const std::string& name,
                              const TensorView& tensor) {
  const auto* const code = std::ranges::find(kDtypeNames, tensor.spec.dtype, &DtypeName::second);
  if (code == kDtypeNames.end()) {
    return Invalid(".safetensors has no dtype for ", ToString(tensor.spec), "; use .npy");
  }
  if (name == kMetadata) return Invalid(".safetensors reserves the name ", Quote(name));
  Json json;
  json[name] = {{"dtype", code->first},
                {"shape", tensor.spec.shape},
                {"data_offsets", Shape{0, tensor.bytes.size()}}};
  std::string header = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  const uint64_t length = RoundUp(header.size(), sizeof length);  // So that the data is aligned.
  header.resize(length, ' ');
  return WriteFile(path, [&](std::ostream& file) {
    file.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
    file.write(reinterpret_cast<const char*>(tensor.bytes.data()),
               static_cast<std::streamsize>(tensor.bytes.size()));
  });
}

}  // namespace lutd::formats
