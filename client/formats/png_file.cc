#include "client/formats/png_file.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "client/formats/file_io.h"
#include "common/macros.h"
#include "common/tensors.h"

namespace lutd::formats {
namespace {

constexpr size_t kPngSignatureBytes = 8;

// The error pointer is a std::string.
[[noreturn]] void OnPngError(png_structp png, const char* message) {
  *static_cast<std::string*>(png_get_error_ptr(png)) = Printable(message);
  png_longjmp(png, 1);
}

void OnPngWarning(png_structp /*png*/, const char* /*message*/) {}

// libpng reports an error by a long jump, so `calls` must hold nothing that has a destructor.
absl::Status CallLibpng(png_structp png, const char* failure, absl::FunctionRef<void()> calls) {
  if (setjmp(png_jmpbuf(png)) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
    return Invalid(failure, ": ", *static_cast<const std::string*>(png_get_error_ptr(png)));
  }
  calls();
  return absl::OkStatus();
}

struct PngInput {
  std::string_view unread;
  uint64_t allowed_bytes = UINT64_MAX;
};

void ReadPngBytes(png_structp png, png_bytep into, size_t size) {
  PngInput& input = *static_cast<PngInput*>(png_get_io_ptr(png));
  if (size > input.unread.size()) png_error(png, "it is cut short");
  if (size > input.allowed_bytes) png_error(png, "it has more data than its rows take");
  std::memcpy(into, input.unread.data(), size);
  input.unread.remove_prefix(size);
  input.allowed_bytes -= size;
}

// Reads up to the pixels, and returns in how many passes they come.
int ReadPngHeader(png_structp png, png_infop info) {
  png_set_benign_errors(png, 0);
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  // Texts and profiles are skipped, and so never inflated. acTL marks an animation.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS,
                              reinterpret_cast<png_const_bytep>("acTL"), 1);
  png_read_info(png, info);
  png_set_expand(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  return passes;
}

}  // namespace

absl::StatusOr<Tensor> ParsePng(std::string_view bytes) {
  constexpr const char* kFailure = "it is a damaged PNG";
  if (bytes.size() < kPngSignatureBytes ||
      png_sig_cmp(reinterpret_cast<png_const_bytep>(bytes.data()), 0, kPngSignatureBytes) != 0) {
    return Invalid("it is not a PNG: it starts with ", Quote(bytes.substr(0, kPngSignatureBytes)));
  }
  std::string error;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &error, OnPngError, OnPngWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) return absl::ResourceExhaustedError("libpng cannot start");
  PngInput input{bytes};
  png_set_read_fn(png, &input, ReadPngBytes);

  int passes = 0;
  LUTD_RETURN_IF_ERROR(CallLibpng(png, kFailure, [&] { passes = ReadPngHeader(png, info); }));
  if (png_unknown_chunkp chunks = nullptr; png_get_unknown_chunks(png, info, &chunks) > 0) {
    return Invalid("it is an animation; save each frame as a PNG of its own");
  }
  TensorSpec spec{png_get_bit_depth(png, info) == 16 ? DType::kUint16 : DType::kUint8,
                  {png_get_image_height(png, info), png_get_image_width(png, info)}};
  if (const uint64_t channels = png_get_channels(png, info); channels > 1) {
    spec.shape.push_back(channels);
  }
  LUTD_RETURN_IF_ERROR(CheckInflation(spec.size_bytes(), bytes.size(), "give it as a .npy file"));
  LUTD_ASSIGN_OR_RETURN(Tensor picture, ReserveTensor(spec));

  const uint64_t row_bytes = spec.row_bytes();
  LUTD_RETURN_IF_ERROR(CallLibpng(png, kFailure, [&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (uint64_t row = 0; row < spec.shape[0]; ++row) {
        // Memory is touched only as rows arrive, so a false height costs none.
        if (pass == 0) picture.bytes.resize((row + 1) * row_bytes);
        // With the last row, libpng inflates all data that follows it, however much that is.
        input.allowed_bytes = 2 * row_bytes + 256 * kKiB;
        png_read_row(png, reinterpret_cast<png_bytep>(&picture.bytes[row * row_bytes]), nullptr);
      }
    }
    input.allowed_bytes = UINT64_MAX;
    png_read_end(png, nullptr);
  }));
  return picture;
}

absl::Status WritePng(const std::filesystem::path& path, const TensorView& picture) {
  constexpr auto kColorTypes = std::to_array(
      {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA});
  const TensorSpec& spec = picture.spec;
  const Shape& shape = spec.shape;
  const uint64_t channels = shape.size() == 3 ? shape[2] : 1;
  if ((spec.dtype != DType::kUint8 && spec.dtype != DType::kUint16) || shape.size() < 2 ||
      shape.size() > 3 || spec.elements() == 0 || channels > kColorTypes.size() ||
      std::max(shape[0], shape[1]) > PNG_UINT_31_MAX) {
    return Invalid("a PNG holds uint8 or uint16 pixels of 1 to 4 channels, and this is ",
                   ToString(spec));
  }
  std::string error;
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, &error, OnPngError, OnPngWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_write_struct(&png, &info); };
  if (info == nullptr) return absl::ResourceExhaustedError("libpng cannot start");

  const auto write = [](png_structp writer, png_bytep data, size_t size) {
    static_cast<std::ostream*>(png_get_io_ptr(writer))
        ->write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  };
  return TryWriteFile(path, [&](std::ostream& file) {
    return CallLibpng(png, "it cannot be written as a PNG", [&] {
      png_set_write_fn(png, &file, write, /*output_flush_fn=*/[](png_structp) {});
      png_set_IHDR(png, info, shape[1], shape[0], spec.dtype == DType::kUint16 ? 16 : 8,
                   kColorTypes[channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                   PNG_FILTER_TYPE_DEFAULT);
      png_write_info(png, info);
      png_set_swap(png);
      for (uint64_t at = 0; at < picture.bytes.size(); at += spec.row_bytes()) {
        png_write_row(png, reinterpret_cast<png_const_bytep>(&picture.bytes[at]));
      }
      png_write_end(png, nullptr);
    });
  });
}

}  // namespace lutd::formats
