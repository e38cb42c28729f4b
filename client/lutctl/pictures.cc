#include "client/lutctl/pictures.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "client/formats/numbers.h"
#include "common/checks.h"
#include "common/macros.h"
#include "common/numbers.h"
#include "common/tensors.h"

namespace lutd::lutctl {
namespace {

constexpr uint64_t kRgbChannels = 3;

bool IsSample(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kUint16; }

// Takes [height, width] or [height, width, channels].
uint64_t ChannelsOf(const TensorSpec& picture) {
  return picture.shape.size() == 2 ? 1 : picture.shape[2];
}

// Returns the given channels of each pixel. A single one gets no axis.
absl::StatusOr<Tensor> TakeChannels(const TensorView& picture, const Shape& channels) {
  TensorSpec spec{picture.spec.dtype, {picture.spec.shape[0], picture.spec.shape[1]}};
  if (channels.size() > 1) spec.shape.push_back(channels.size());
  LUTD_ASSIGN_OR_RETURN(Tensor taken, ReserveTensor(spec));
  taken.bytes.resize(spec.size_bytes());
  const uint64_t sample_bytes = SizeOf(spec.dtype);
  const uint64_t pixel_bytes = ChannelsOf(picture.spec) * sample_bytes;
  std::byte* out = taken.bytes.data();
  for (uint64_t pixel = 0; pixel < picture.bytes.size(); pixel += pixel_bytes) {
    for (const uint64_t channel : channels) {
      out = std::copy_n(&picture.bytes[pixel + channel * sample_bytes], sample_bytes, out);
    }
  }
  return taken;
}

// What stands for white, and for opaque.
long double FullScale(DType dtype) {
  return IsInteger(dtype) ? NumberType::Of(dtype).largest() : 1;
}

// Returns the samples in the range of another dtype.
absl::StatusOr<Tensor> Rescaled(const Tensor& samples, DType to) {
  const DType from = samples.spec.dtype;
  const uint64_t white = NumberType::Of(from).largest();
  std::vector<std::byte> levels((white + 1) * SizeOf(to));
  for (uint64_t level = 0; level <= white; ++level) {
    const long double value = static_cast<long double>(level) / white * FullScale(to);
    formats::Encode({IsInteger(to) ? std::round(value) : value}, to, &levels[level * SizeOf(to)]);
  }
  LUTD_ASSIGN_OR_RETURN(Tensor rescaled, ReserveTensor({to, samples.spec.shape}));
  rescaled.bytes.resize(rescaled.spec.size_bytes());
  const uint64_t count = samples.spec.elements();
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t level =
        from == DType::kUint16 ? samples.values<uint16_t>()[i] : samples.values<uint8_t>()[i];
    std::copy_n(&levels[level * SizeOf(to)], SizeOf(to), &rescaled.bytes[i * SizeOf(to)]);
  }
  return rescaled;
}

// Returns `colors` with the last channel of `source`, in the range of their dtype.
absl::StatusOr<Tensor> WithAlpha(const Tensor& colors, const TensorView& source) {
  const DType dtype = colors.spec.dtype;
  const Shape& shape = colors.spec.shape;
  const uint64_t channels = ChannelsOf(colors.spec);
  if (shape.size() > 3 || (channels != 1 && channels != kRgbChannels)) {
    return Invalid("the picture's alpha can only join grey or RGB, and the table gives ",
                   ToString(colors.spec));
  }
  LUTD_ASSIGN_OR_RETURN(Tensor alpha, TakeChannels(source, {ChannelsOf(source.spec) - 1}));
  LUTD_ASSIGN_OR_RETURN(alpha, Rescaled(alpha, dtype));
  LUTD_ASSIGN_OR_RETURN(Tensor joined, ReserveTensor({dtype, {shape[0], shape[1], channels + 1}}));
  joined.bytes.resize(joined.spec.size_bytes());
  const uint64_t color_bytes = channels * SizeOf(dtype);
  std::byte* out = joined.bytes.data();
  for (uint64_t pixel = 0; pixel < shape[0] * shape[1]; ++pixel) {
    out = std::copy_n(&colors.bytes[pixel * color_bytes], color_bytes, out);
    out = std::copy_n(&alpha.bytes[pixel * SizeOf(dtype)], SizeOf(dtype), out);
  }
  return joined;
}

// Of those that are finite, or 0 if that is more.
long double LargestEntry(const Tensor& table) {
  const DType dtype = table.spec.dtype;
  long double largest = 0;
  if (!formats::HoldsOneNumber(dtype)) return largest;
  for (uint64_t at = 0; at < table.bytes.size(); at += SizeOf(dtype)) {
    const long double value = formats::Decode(dtype, &table.bytes[at]).value;
    if (std::isfinite(value)) largest = std::max(largest, value);
  }
  return largest;
}

// Fills in what the request leaves open, so that its result is a picture's samples. A table of
// samples is asked for them at its own depth.
absl::Status AskForSamples(const StoredTable& table, InterpRequest& request) {
  const TensorSpec& points = request.points.spec;
  if (points.shape.size() != 3 && (points.shape.size() != 2 || table.grid.axes.size() > 1)) {
    return Invalid("a PNG needs points that are a picture, with a height and a width, and these ",
                   "are ", ToString(points));
  }
  const DType entries = table.tensor.spec.dtype;
  if (IsSample(entries)) {
    if (!request.dtype || !request.scale_result) request.dtype = entries;
    return absl::OkStatus();
  }
  // Colours from 0 to about 1 would all be black if they were only rounded.
  const long double largest = IsReal(entries) && table.grid.color ? 1 : LargestEntry(table.tensor);
  if (!request.scale_result && largest < 2) request.scale_result = true;
  if (request.dtype) return absl::OkStatus();
  const bool is_deep = points.dtype == DType::kUint16;
  request.dtype = is_deep ? DType::kUint16 : DType::kUint8;
  if (request.scale_result || is_deep == (largest >= 256)) return absl::OkStatus();
  return AboutTable(request.table,
                    Invalid("its entries go up to ", static_cast<double>(largest), ", so ",
                            is_deep ? "16 bits would be nearly black" : "8 bits would clip them",
                            "; say which depth they are for, with --dtype uint8 or uint16"));
}

}  // namespace

absl::StatusOr<Tensor> InterpPicture(const Client& client, InterpRequest request, PngEnds png) {
  LUTD_ASSIGN_OR_RETURN(const StoredTable table, client.Get(request.table));
  const TensorView given = request.points;
  const uint64_t channels = png.input ? ChannelsOf(given.spec) : 0;
  const bool has_alpha = channels == 2 || channels == 4;
  Tensor colors;
  if (png.input) {
    const uint64_t axes = table.grid.axes.size();
    if (axes > 1 && axes != kRgbChannels) {
      return AboutTable(request.table,
                        Invalid("a picture needs a grid of 1 or 3 axes, and this has ", axes));
    }
    const Shape grey(std::max<uint64_t>(axes, 1), 0);  // For each axis, its one channel.
    LUTD_ASSIGN_OR_RETURN(colors, TakeChannels(given, channels > 2 ? Shape{0, 1, 2} : grey));
    request.points = colors.view();
  }
  const std::optional<DType> depth = request.dtype;
  if (png.output) LUTD_RETURN_IF_ERROR(AskForSamples(table, request));
  LUTD_ASSIGN_OR_RETURN(Tensor result, client.Interp(request));
  if (depth && depth != request.dtype) {
    LUTD_ASSIGN_OR_RETURN(result, Rescaled(result, *depth));
  }
  if (has_alpha) return WithAlpha(result, given);
  return result;
}

}  // namespace lutd::lutctl
