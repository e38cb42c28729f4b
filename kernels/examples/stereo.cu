// Stereo rectification: five tables in one launch. Every thread reads the two cameras' 3x3
// matrices. Four maps of 1024x768 then give the place of each point behind its camera's lens.
#include <algorithm>
#include <array>
#include <cmath>

#include "contest.cuh"

using namespace lutd::examples;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int kWidth = 1024;
constexpr int kHeight = 768;
constexpr int kPixels = kWidth * kHeight;
constexpr int kFrames = 64;

// Padded, so that it loads as three vectors.
struct alignas(16) Matrix : std::array<float, 9> {};

// The pixel in which the point lies.
constexpr uint32_t PixelAt(float x, float y) {
  return std::clamp(static_cast<int>(y), 0, kHeight - 1) * kWidth +
         std::clamp(static_cast<int>(x), 0, kWidth - 1);
}

// The pixel of the camera's picture that the rectified one shows at (x, y).
template <class Map>
__host__ __device__ uint32_t Source(float x, float y, const Matrix& m, const Map& map_x,
                                    const Map& map_y) {
  const auto row = [&](int i) { return std::fma(m[i], x, std::fma(m[i + 1], y, m[i + 2])); };
  const float scale = 1 / row(6);
  const auto scaled = [&](int i) { return std::fma(row(i), scale, 0.0F); };
  const uint32_t point = PixelAt(scaled(0), scaled(3));
  return PixelAt(map_x[point], map_y[point]);
}

// Four neighbouring pixels of both pictures. A frame is the left picture and then the right.
struct alignas(8) Quad {
  std::array<uint8_t, 4> left, right;
};

template <class Matrices, class Map>
__host__ __device__ Quad Rectify(uint32_t quad, const uint8_t* frames, const Matrices& matrices,
                                 const Map& left_x, const Map& left_y, const Map& right_x,
                                 const Map& right_y) {
  const uint32_t pixel = quad * 4 % kPixels;
  const uint8_t* const frame = frames + size_t{quad * 4 / kPixels} * 2 * kPixels;
  const auto y = static_cast<float>(pixel / kWidth);  // NOLINT(bugprone-integer-division)
  Quad out{};
  for (int i = 0; i < 4; ++i) {
    const auto x = static_cast<float>(pixel % kWidth + i);
    out.left[i] = frame[Source(x, y, matrices[0], left_x, left_y)];
    out.right[i] = frame[kPixels + Source(x, y, matrices[1], right_x, right_y)];
  }
  return out;
}

// One coordinate of a lens with radial distortion `k`.
std::vector<float> LensMap(float k, bool is_y) {
  return Generate(kPixels, [=](int i) {
    const auto [row, column] = std::div(i, kWidth);
    const float x = static_cast<float>(column) - kWidth / 2.0F;
    const float y = static_cast<float>(row) - kHeight / 2.0F;
    const float stretch = 1 + k * (x * x + y * y) / kPixels;
    return is_y ? y * stretch + kHeight / 2.0F : x * stretch + kWidth / 2.0F;
  });
}

}  // namespace

int main() {
  return Run([] {
    const std::array<Matrix, 2> matrices = {Matrix{{1, -0.02F, 6, 0.02F, 1, -9, 1e-5F, 0, 1}},
                                            Matrix{{1, 0.01F, -4, -0.01F, 1, 7, -2e-5F, 0, 1}}};
    const std::array maps = {LensMap(-0.2F, false), LensMap(-0.2F, true), LensMap(-0.3F, false),
                             LensMap(-0.3F, true)};
    const auto frames =
        Generate(size_t{2} * kFrames * kPixels, [](uint32_t i) -> uint8_t { return Hash(i); });
    const lutd::DeviceTable cameras(matrices);
    const lutd::DeviceTable left_x(maps[0]);
    const lutd::DeviceTable left_y(maps[1]);
    const lutd::DeviceTable right_x(maps[2]);
    const lutd::DeviceTable right_y(maps[3]);
    const DeviceArray input(frames);
    DeviceArray<Quad> quads(kFrames * kPixels / 4);

    const auto rectify = [in = input.data(), out = quads.data()] __device__(
                             size_t i, const auto& cameras, const auto& left_x, const auto& left_y,
                             const auto& right_x, const auto& right_y) {
      out[i] = Rectify(i, in, cameras, left_x, left_y, right_x, right_y);
    };
    lutd::ForEach(quads.size(), rectify, cameras, left_x, left_y, right_x, right_y);

    const auto on_cpu = [&](size_t i) {
      return Rectify(i, frames.data(), matrices, maps[0], maps[1], maps[2], maps[3]);
    };
    CheckAndTime(quads, on_cpu, rectify, cameras, left_x, left_y, right_x, right_y);
  });
}
