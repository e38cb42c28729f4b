// .safetensors files: the length of a header, the header in JSON, and the tensors' bytes.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "client/formats/archive.h"
#include "client/formats/file_io.h"
#include "client/formats/json_walk.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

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
  std::string type_code = {};
  bool has_shape = false;
  Shape shape = {};
  Shape offsets = {};  // Of its start and its end, from the end of the header.
};

absl::Status Malformed(const Entry& entry) {
  return Invalid("tensor ", Quote(entry.name),
                 " needs a dtype, a shape and two data_offsets in order");
}

// Takes a value that lies within the entry, at `keys`.
absl::Status AddToEntry(JsonPath keys, const Json& value, Entry& entry) {
  if (keys.empty()) return value.is_object() ? absl::OkStatus() : Malformed(entry);
  if (keys[0] == "dtype") {
    if (!value.is_string()) return Malformed(entry);
    entry.type_code = value.get<std::string>();
  } else if (keys[0] == "shape" || keys[0] == "data_offsets") {
    if (keys.size() == 1 ? !value.is_array() : !value.is_number_unsigned()) return Malformed(entry);
    entry.has_shape |= keys[0] == "shape";
    Shape& sizes = keys[0] == "shape" ? entry.shape : entry.offsets;
    if (keys.size() == 1) sizes.clear();
    if (keys.size() == 2) sizes.push_back(value.get<uint64_t>());
    if (sizes.size() > kMaxListedRank) {
      return Invalid("tensor ", Quote(entry.name), " lists more than the limit of ", kMaxListedRank,
                     " numbers in its ", keys[0]);
    }
  }
  return absl::OkStatus();
}

// Returns the header's entries, in the order of their data.
absl::StatusOr<std::vector<Entry>> ReadEntries(std::istream& file, uint64_t header_bytes) {
  std::vector<Entry> entries;
  const auto visit = [&](JsonPath keys, const Json& value) -> absl::Status {
    if (keys[0] == kMetadata) return absl::OkStatus();
    if (keys.size() == 1) entries.push_back({keys[0]});
    LUTD_RETURN_IF_ERROR(CheckListed(entries.size()));
    return AddToEntry(keys.subspan(1), value, entries.back());
  };
  LUTD_RETURN_IF_ERROR(WalkJsonObject(file, header_bytes, "its header", visit));
  for (const Entry& entry : entries) {
    const Shape& offsets = entry.offsets;
    if (entry.type_code.empty() || !entry.has_shape || offsets.size() != 2 ||
        offsets[0] > offsets[1]) {
      return Malformed(entry);
    }
  }
  std::ranges::stable_sort(entries, {}, &Entry::offsets);
  return entries;
}

// The format allows no gaps between tensors, and no overlaps.
absl::Status CheckCoverage(const std::vector<Entry>& entries, uint64_t data_bytes) {
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.offsets[0] != end) {
      return Invalid("tensor ", Quote(entry.name), " starts at byte ", entry.offsets[0],
                     " of the data, but those before it end at ", end);
    }
    end = entry.offsets[1];
  }
  if (end == data_bytes) return absl::OkStatus();
  return Invalid(end > data_bytes ? "it is cut short: " : "", "its tensors take ", end,
                 " bytes, and ", data_bytes, " are there");
}

class Safetensors final : public Archive {
 public:
  Safetensors(std::istream& file, uint64_t data_start, std::vector<Entry> entries)
      : file_(file), data_start_(data_start), entries_(std::move(entries)) {}

  std::vector<std::string> Names() const override { return NamesOf(entries_); }

  absl::StatusOr<TensorSpec> Describe(size_t index) override {
    const Entry& entry = entries_[index];
    const auto* const code = std::ranges::find(kDtypeNames, entry.type_code, &DtypeName::first);
    if (code == kDtypeNames.end()) {
      return absl::UnimplementedError(
          absl::StrCat("it has dtype ", Quote(entry.type_code), ", which a table cannot"));
    }
    TensorSpec spec{code->second, entry.shape};
    const uint64_t size_bytes = entry.offsets[1] - entry.offsets[0];
    if (spec.size_bytes() == size_bytes) return spec;
    return Invalid("it has ", size_bytes, " bytes, but ", ToString(spec), " takes ",
                   spec.size_bytes());
  }

  absl::StatusOr<Tensor> Read(size_t index) override {
    LUTD_ASSIGN_OR_RETURN(const TensorSpec spec, Describe(index));
    LUTD_ASSIGN_OR_RETURN(Tensor tensor, ReserveTensor(spec));
    file_.seekg(static_cast<std::streamoff>(data_start_ + entries_[index].offsets[0]));
    LUTD_RETURN_IF_ERROR(ReadExactly(file_, spec.size_bytes(), "data", tensor.bytes));
    return tensor;
  }

 private:
  std::istream& file_;
  const uint64_t data_start_;
  const std::vector<Entry> entries_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> OpenSafetensors(std::istream& file) {
  std::string length_field;
  uint64_t length = 0;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, sizeof length, "header's length", length_field));
  std::memcpy(&length, length_field.data(), sizeof length);
  if (length > kMaxHeaderBytes) {
    return Invalid("it is not a .safetensors file: it starts with ", Quote(length_field));
  }
  if (!file.seekg(0, std::ios::end)) return Invalid("a .safetensors file cannot be a pipe");
  const uint64_t rest_bytes = static_cast<uint64_t>(file.tellg()) - sizeof length;
  if (length > rest_bytes) return CutShort("header", length, rest_bytes);
  LUTD_ASSIGN_OR_RETURN(std::vector<Entry> entries, ReadEntries(file.seekg(sizeof length), length));
  LUTD_RETURN_IF_ERROR(CheckCoverage(entries, rest_bytes - length));
  return std::make_unique<Safetensors>(file, sizeof length + length, std::move(entries));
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
