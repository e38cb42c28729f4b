#include "client/formats/npy_header.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "absl/strings/str_join.h"
#include "client/formats/archive.h"
#include "client/formats/file_io.h"
#include "client/formats/numpy_types.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::formats {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// `text` is in UTF-8.
absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text) {
  const PythonLiteral dictionary = PythonLiteralParser::ParseAll(text).value_or(PythonLiteral{});
  const PythonLiteral* const descr = dictionary.Find("descr");
  const PythonLiteral* const order = dictionary.Find("fortran_order");
  const PythonLiteral* const shape = dictionary.Find("shape");
  if (descr == nullptr || order == nullptr || shape == nullptr) {
    return Invalid("its header is not a dictionary with descr, fortran_order and shape");
  }
  if (order->kind != PythonLiteral::Kind::kBool) {
    return Invalid("its fortran_order is ", Quote(order->source), ", not True or False");
  }
  if (shape->items.size() > kMaxListedRank) {
    return PastLimit("the rank", shape->items.size(), kMaxRank);
  }

  NpyHeader header{.spec = {}, .fortran_order = order->number != 0};
  LUTD_ASSIGN_OR_RETURN(header.spec.shape, ParseNumpyShape(*shape));
  LUTD_ASSIGN_OR_RETURN(const NumpyType type, ParseNumpyType(*descr));
  const NumpyScalar scalar = type.scalar.value_or(NumpyScalar{});
  header.spec.dtype = scalar.dtype;
  if (scalar.dtype != DType::kRecord) {
    header.big_endian = scalar.big_endian;
  } else if (scalar.kind == 'f' || scalar.kind == 'c') {
    return absl::UnimplementedError(absl::StrCat(
        "it holds long doubles, ", Quote(descr->text), ", whose bits depend on the ",
        "machine that saved them; save it as ", scalar.kind == 'f' ? "float64" : "complex128"));
  } else {
    header.spec.record = {type.size_bytes, std::string(descr->source)};
  }
  return header;
}

std::string Latin1ToUtf8(std::string_view text) {
  std::string utf8;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code >= 0x80) utf8 += static_cast<char>(0xc0 | code >> 6);
    utf8 += code >= 0x80 ? static_cast<char>(code & 0xbf) : c;
  }
  return utf8;
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& file) {
  std::string start;
  absl::Status read = ReadExactly(file, kNpyMagic.size() + 2, "signature", start);
  if (file.bad()) return read;
  if (!read.ok() || !start.starts_with(kNpyMagic)) {
    return Invalid(start.starts_with("PK") ? "it is a zip or .npz archive, not a .npy file"
                                           : "it is not a .npy file");
  }
  const int version = static_cast<unsigned char>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    return Invalid("it is in .npy format ", version, "; 1 to 3 are known");
  }
  std::string length_field;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, version == 1 ? 2 : 4, "header's length", length_field));
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  LUTD_RETURN_IF_ERROR(CheckLimit("the length of its header", length, kMiB));
  std::string text;
  LUTD_RETURN_IF_ERROR(ReadExactly(file, length, "header", text));
  return ParseNpyHeader(version == 3 ? text : Latin1ToUtf8(text));
}

std::string FormatNpyHeader(const TensorSpec& spec) {
  constexpr size_t kAlignmentBytes = 64;
  std::string header =
      absl::StrCat("{'descr': ", NumpyDescrOf(spec), ", 'fortran_order': False, 'shape': (",
                   absl::StrJoin(spec.shape, ", "), spec.shape.size() == 1 ? ",), }" : "), }");
  const bool plain = header.size() < UINT16_MAX - kAlignmentBytes &&
                     std::ranges::all_of(header, [](unsigned char c) { return c < 0x80; });
  const size_t length_bytes = plain ? 2 : 4;
  const size_t before = kNpyMagic.size() + 2 + length_bytes;
  header.resize(RoundUp(before + header.size() + 1, kAlignmentBytes) - before, ' ');
  header.back() = '\n';

  const auto length = static_cast<uint32_t>(header.size());
  std::string preamble(kNpyMagic);
  preamble += {plain ? '\1' : '\3', '\0'};
  preamble.append(reinterpret_cast<const char*>(&length), length_bytes);
  return preamble + header;
}

}  // namespace lutd::formats
