// PNG files, through libpng. Samples stay as they are stored: no gamma or profile is applied.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "lutd/tensor.h"

namespace lutd::formats {

inline constexpr int kPngFirstByte = 0x89;

// Gives uint8 or uint16 samples. Grey is [height, width]. Otherwise a last axis holds grey and
// alpha, RGB, or RGB and alpha. A palette becomes RGB, and a transparent colour becomes alpha.
absl::StatusOr<Tensor> ParsePng(std::string_view bytes);

// Takes what ParsePng gives, and grey as [height, width, 1] too.
absl::Status WritePng(const std::filesystem::path& path, const TensorView& picture);

}  // namespace lutd::formats
