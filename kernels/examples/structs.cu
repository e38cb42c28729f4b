// An array of structs whose length is known only at run time, and too long for constant memory.
// Each particle crosses 32 random materials, and loses energy in each.
//
//   lutd-example-structs [MATERIALS]
#include <cmath>

#include "contest.cuh"

using namespace lutd::examples;  // NOLINT(google-build-using-namespace)

namespace {

struct Material {
  float transmission;
  float loss;
  float glow;
  uint32_t scatter;
  float thickness;
  float density;
};

template <class Materials>
__host__ __device__ float Track(uint32_t particle, const Materials& materials) {
  Random random(particle);
  float energy = 1000;
  uint32_t direction = 0;
  for (int step = 0; step < 32; ++step) {
    const Material material = materials[random.Below(materials.size())];
    const float cost = std::fma(material.thickness, material.density, material.loss);
    energy = std::fma(energy, material.transmission, material.glow - cost);
    direction += material.scatter;
  }
  return direction % 2 == 0 ? energy : -energy;
}

}  // namespace

int main(int argc, char** argv) {
  return Run([&] {
    const auto materials = Generate(argc > 1 ? std::stoul(argv[1]) : 5000, [](uint32_t i) {
      Random random(i);
      const auto unit = [&] { return static_cast<float>(random.Below(1024)) / 1024; };
      return Material{1 - unit() / 16, unit(), unit(), Hash(i), unit(), unit()};
    });
    const lutd::DeviceTable table(materials);
    DeviceArray<float> energies(1 << 23);

    const auto track = [out = energies.data()] __device__(size_t i, const auto& materials) {
      out[i] = Track(i, materials);
    };
    lutd::ForEach(energies.size(), track, table);

    CheckAndTime(energies, [&](size_t i) { return Track(i, materials); }, track, table);
  });
}
