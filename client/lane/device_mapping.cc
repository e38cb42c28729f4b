// The few calls of NVIDIA's driver that map another process's memory. They are declared here, so
// that the client builds and runs without CUDA.
#include <dlfcn.h>

#include <array>
#include <bit>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/lane/mappings.h"
#include "common/macros.h"

namespace lutd::lane::client {
namespace {

constexpr int kPosixFileDescriptor = 1;  // CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
constexpr uint64_t kNone = 0;            // For flags, offsets and hints.

struct Access {           // CUmemAccessDesc
  int location_type = 1;  // CU_MEM_LOCATION_TYPE_DEVICE
  int device;
  int flags = 3;  // CU_MEM_ACCESS_FLAGS_PROT_READWRITE
};

// Calls the driver's function of that name. The arguments must have the widths of its parameters.
template <class... Arguments>
absl::Status Driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) return absl::FailedPreconditionError("this process has no CUDA driver");
  const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  if (error == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("cannot map the daemon's GPU memory: ", name, " gave CUDA error ", error));
}

absl::StatusOr<int> FindDevice(std::string_view uuid) {
  int count = 0;
  LUTD_RETURN_IF_ERROR(Driver("cuInit", 0U));
  LUTD_RETURN_IF_ERROR(Driver("cuDeviceGetCount", &count));
  for (int device = 0; device < count; ++device) {
    std::array<char, 16> own{};
    LUTD_RETURN_IF_ERROR(Driver("cuDeviceGetUuid_v2", own.data(), device));
    if (uuid == std::string_view(own.data(), own.size())) return device;
  }
  return absl::FailedPreconditionError("this process cannot see the daemon's GPU");
}

}  // namespace

absl::StatusOr<Mapping> MapDeviceMemory(int fd, uint64_t size_bytes, const std::string& gpu_uuid) {
  LUTD_ASSIGN_OR_RETURN(const int device, FindDevice(gpu_uuid));
  void* context = nullptr;
  LUTD_RETURN_IF_ERROR(Driver("cuDevicePrimaryCtxRetain", &context, device));  // Never released.
  const auto enter = [context] {
    Driver("cuCtxPushCurrent_v2", context).IgnoreError();
    return absl::Cleanup([] {
      void* left = nullptr;
      Driver("cuCtxPopCurrent_v2", &left).IgnoreError();
    });
  };
  const auto leave = enter();

  uint64_t handle = 0;
  LUTD_RETURN_IF_ERROR(
      Driver("cuMemImportFromShareableHandle", &handle, intptr_t{fd}, kPosixFileDescriptor));
  const absl::Cleanup release = [handle] { Driver("cuMemRelease", handle).IgnoreError(); };
  uint64_t start = 0;
  LUTD_RETURN_IF_ERROR(Driver("cuMemAddressReserve", &start, size_bytes, kNone, kNone, kNone));
  Mapping mapping(std::bit_cast<std::byte*>(start), [=, forks = Forks()](std::byte* /*start*/) {
    if (forks != Forks()) return;  // The driver does not work in the child of a fork.
    const auto leave = enter();
    Driver("cuMemUnmap", start, size_bytes).IgnoreError();
    Driver("cuMemAddressFree", start, size_bytes).IgnoreError();
  });
  const Access access{.device = device};
  LUTD_RETURN_IF_ERROR(Driver("cuMemMap", start, size_bytes, kNone, handle, kNone));
  LUTD_RETURN_IF_ERROR(Driver("cuMemSetAccess", start, size_bytes, &access, size_t{1}));
  return mapping;
}

}  // namespace lutd::lane::client
