// Colours a 16-bit picture through a palette, and swaps the palette while other clients use it.
//
//   lutd-demo ADDRESS FOLDER
#include <png.h>

#include <array>
#include <atomic>
#include <cmath>
#include <complex>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <iostream>
#include <numbers>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "lutd/client.h"

namespace {

constexpr uint64_t kWidth = 1024;
constexpr uint64_t kHeight = 768;
constexpr uint64_t kLevels = 65536;
constexpr int kClients = 4;
constexpr int kSwaps = 101;

using Picture = std::vector<uint16_t>;
using Palette = std::vector<uint8_t>;  // [kLevels, 3]

std::atomic<bool> is_interrupted = false;

template <class T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// How slowly a point escapes from the Mandelbrot set; 0 if it never does.
uint16_t EscapeLevel(std::complex<double> point) {
  constexpr int kSteps = 400;
  std::complex<double> z;
  for (int step = 0; step < kSteps; ++step, z = z * z + point) {
    if (std::norm(z) < 256) continue;
    const double smooth = step + 2 - std::log2(std::log(std::abs(z)));
    return static_cast<uint16_t>(std::sqrt(smooth / (kSteps + 2)) * (kLevels - 1));
  }
  return 0;
}

Picture DrawPicture() {
  constexpr std::complex<double> kCorner(-0.7563, 0.1228);
  constexpr double kPixel = 0.024 / kWidth;
  Picture picture;
  for (uint64_t y = 0; y < kHeight; ++y) {
    for (uint64_t x = 0; x < kWidth; ++x) {
      const std::complex<double> step(static_cast<double>(x), static_cast<double>(y));
      picture.push_back(EscapeLevel(kCorner + kPixel * step));
    }
  }
  return picture;
}

// Each channel is a cosine wave with its own phase. Level 0 is black.
Palette MakePalette(const std::array<double, 3>& phases) {
  Palette palette(3, 0);
  for (uint64_t level = 1; level < kLevels; ++level) {
    for (const double phase : phases) {
      const double turns = 2.0 * static_cast<double>(level) / kLevels + phase;
      palette.push_back(
          static_cast<uint8_t>(127.5 + 127.5 * std::cos(2 * std::numbers::pi * turns)));
    }
  }
  return palette;
}

void WritePng(const std::filesystem::path& path, uint32_t format, const void* pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = kWidth;
  image.height = kHeight;
  image.format = format;
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels, 0, nullptr) == 0) {
    throw std::runtime_error(path.string() + ": " + image.message);
  }
  std::cout << "wrote " << path.string() << '\n';
}

class Demo {
 public:
  explicit Demo(std::string address) : address_(std::move(address)), client_(address_) {}

  // Leaves nothing in the daemon's store, also after an error.
  ~Demo() {
    if (first_generation_ == 0) return;
    const absl::Status status = client_.Delete(table_, /*purge=*/true).status();
    if (!status.ok()) std::cerr << "lutd-demo: " << table_ << " is left: " << status << '\n';
  }

  void Run(const std::filesystem::path& folder) {
    std::filesystem::create_directories(folder);
    WritePng(folder / "input.png", PNG_FORMAT_LINEAR_Y, picture_.data());
    first_generation_ = PutPalette(0);
    WritePng(folder / "before.png", PNG_FORMAT_RGB, Colour(client_, kHeight).bytes.data());
    const uint64_t replies = SwapUnderLoad();
    std::cout << "swapped the palette " << kSwaps << " times under " << kClients << " clients; all "
              << replies << " replies matched the palette of their generation\n";
    WritePng(folder / "after.png", PNG_FORMAT_RGB, Colour(client_, kHeight).bytes.data());
    const lutd::TableInfo info = OrThrow(client_.Get(table_)).info;
    std::cout << "the palette is " << ToString(info.spec) << ", and its placement is "
              << NameOf(info.residency.placement) << ", with " << info.residency.copies
              << " copies on chip\n";
  }

 private:
  uint64_t PutPalette(uint64_t swap) const {
    if (is_interrupted) throw std::runtime_error("interrupted");
    lutd::PutChange put{table_, lutd::ViewOf(palettes_[swap % 2], {kLevels, 3})};
    if (swap == 0) put.if_generation = 0;  // So that it replaces nobody's table.
    return OrThrow(client_.Update({put})).generation;
  }

  // Colours the top of the picture, and checks every pixel of the reply.
  lutd::Tensor Colour(const lutd::Client& client, uint64_t lines) const {
    const std::span levels = std::span(picture_).first(lines * kWidth);
    lutd::LookupResults reply = OrThrow(
        client.Lookup({lutd::GatherRequest{table_, lutd::ViewOf(levels, {lines, kWidth})}}));
    const Palette& palette = palettes_[(reply.generation - first_generation_) % 2];
    const std::span<const uint8_t> pixels = reply.tensors[0].values<uint8_t>();
    for (size_t i = 0; i < 3 * levels.size(); ++i) {
      if (i >= pixels.size() || pixels[i] != palette[3 * size_t{levels[i / 3]} + i % 3]) {
        throw std::runtime_error("pixel " + std::to_string(i / 3) + " is wrong");
      }
    }
    return std::move(reply.tensors[0]);
  }

  uint64_t SwapUnderLoad() const {
    auto swaps = std::async(std::launch::async, [this] {
                   for (int swap = 1; swap <= kSwaps; ++swap) PutPalette(swap);
                 }).share();
    std::atomic<uint64_t> replies = 0;
    std::array<std::future<void>, kClients> clients;
    for (std::future<void>& done : clients) {
      done = std::async(std::launch::async, [this, swaps, &replies] {
        const lutd::Client client(address_);
        do {
          Colour(client, kHeight / 16);
          ++replies;
        } while (swaps.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
      });
    }
    swaps.get();
    for (std::future<void>& done : clients) done.get();
    return replies;
  }

  const std::string address_;
  const lutd::Client client_;
  const std::string table_ = "demo-palette-" + std::to_string(std::random_device()());
  const Picture picture_ = DrawPicture();
  const std::array<Palette, 2> palettes_ = {MakePalette({0.0, 0.1, 0.2}),
                                            MakePalette({0.75, 0.45, 0.35})};
  uint64_t first_generation_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: lutd-demo ADDRESS FOLDER\n";
    return 2;
  }
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { is_interrupted = true; });
  Demo(argv[1]).Run(argv[2]);
} catch (const std::exception& error) {
  std::cerr << "lutd-demo: " << error.what() << '\n';
  return EXIT_FAILURE;
}
