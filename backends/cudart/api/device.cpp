// The one device: an A100.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/a100.hpp"
#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {
namespace {

struct Property {
  int attribute;  ///< Its cudaDeviceAttr; 0 if it has none.
  std::uint64_t value;
  /// Where cudaDeviceProp has it, in releases 12 and 13; 0 if it does not.
  std::array<std::size_t, 2> offsets_bytes;
  std::size_t size_bytes = sizeof(int);
};

constexpr std::array<std::size_t, 2> properties_bytes{1032, 1008};

// The fields that are not here, which are mostly of textures, are 0. A cooperative launch is offered and then refused:
// told that there is none, a program would run other code than on a GPU.
constexpr auto properties = std::to_array<Property>({
    {0, a100::global_bytes, {288, 288}, 8},                  // totalGlobalMem
    {1, a100::most_threads, {320, 320}},                     // maxThreadsPerBlock
    {2, a100::most_threads, {324, 324}},                     // maxThreadsDim
    {3, a100::most_threads, {328, 328}},                     //
    {4, 64, {332, 332}},                                     //
    {5, INT32_MAX, {336, 336}},                              // maxGridSize
    {6, 65535, {340, 340}},                                  //
    {7, 65535, {344, 344}},                                  //
    {8, a100::shared_bytes_without_opt_in, {296, 296}, 8},   // sharedMemPerBlock
    {9, 65536, {352, 352}, 8},                               // totalConstMem
    {10, simt::warp_size, {308, 308}},                       // warpSize
    {11, INT32_MAX, {312, 312}, 8},                          // memPitch
    {12, a100::multiprocessor_registers, {304, 304}},        // regsPerBlock
    {13, a100::clock_khz, {348, 0}},                         // clockRate
    {14, 512, {368, 368}, 8},                                // textureAlignment
    {16, a100::multiprocessors, {388, 384}},                 // multiProcessorCount
    {17, 0, {}},                                             // kernelExecTimeoutEnabled
    {18, 0, {}},                                             // integrated
    {19, 1, {400, 392}},                                     // canMapHostMemory
    {20, 0, {}},                                             // computeMode
    {31, 1, {576, 560}},                                     // concurrentKernels
    {36, a100::memory_clock_khz, {608, 0}},                  // memoryClockRate
    {37, a100::memory_bus_bits, {612, 592}},                 // memoryBusWidth
    {38, a100::l2_bytes, {616, 596}},                        // l2CacheSize
    {39, a100::multiprocessor_threads, {624, 604}},          // maxThreadsPerMultiProcessor
    {41, 1, {604, 588}},                                     // unifiedAddressing
    {75, 8, {360, 360}},                                     // major
    {76, 0, {364, 364}},                                     // minor
    {81, a100::multiprocessor_shared_bytes, {640, 624}, 8},  // sharedMemPerMultiprocessor
    {82, a100::multiprocessor_registers, {648, 632}},        // regsPerMultiprocessor
    {83, 1, {652, 636}},                                     // managedMemory
    {88, 0, {}},                                             // pageableMemoryAccess
    {89, 1, {676, 656}},                                     // concurrentManagedAccess
    {95, 1, {688, 668}},                                     // cooperativeLaunch
    {97, a100::most_shared_bytes, {696, 672}, 8},            // sharedMemPerBlockOptin
    {99, 1, {728, 704}},                                     // hostRegisterSupported
    {106, a100::multiprocessor_blocks, {712, 688}},          // maxBlocksPerMultiProcessor
    {108, 30 << 20, {620, 600}},                             // persistingL2CacheMaxSize
    {109, (128 << 20) - 4096, {716, 692}},                   // accessPolicyMaxWindowSize
    {111, a100::reserved_shared_bytes, {720, 696}, 8},       // reservedSharedMemPerBlock
    {115, 1, {744, 720}},                                    // memoryPoolsSupported
    {120, 0, {}},                                            // clusterLaunch
});

void require_device(int device) { require(device == 0, "the only device is 0", Status::invalid_device); }

Status describe_device(std::byte* result, int device, std::size_t release) {
  return answer([&](Runtime& /*runtime*/) {
    require(result != nullptr, "cudaGetDeviceProperties has no place for its result");
    require_device(device);
    std::memset(result, 0, properties_bytes.at(release));
    std::memcpy(result, a100::name.data(), a100::name.size());
    for (const Property& property : properties) {
      const std::size_t offset_bytes = property.offsets_bytes.at(release);
      if (offset_bytes != 0) std::memcpy(result + offset_bytes, &property.value, property.size_bytes);
    }
  });
}

}  // namespace

CUDART_API Status cudaGetDeviceProperties_v2(std::byte* result, int device) {
  return describe_device(result, device, 0);
}
CUDART_API Status cudaGetDeviceProperties(std::byte* result, int device) { return describe_device(result, device, 1); }

CUDART_API Status cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return answer([&](Runtime& /*runtime*/) {
    require(value != nullptr && attribute > 0, "cudaDeviceGetAttribute needs an attribute, and a place for its value");
    require_device(device);
    const auto* property = std::ranges::find(properties, attribute, &Property::attribute);
    if (property == properties.end()) {
      throw Unsupported(fmt::format("host:sm80 has no value for attribute {} of cudaDeviceGetAttribute", attribute));
    }
    *value = static_cast<int>(property->value);
  });
}

CUDART_API Status cudaGetDeviceCount(int* count) { return give(count, 1); }
CUDART_API Status cudaGetDevice(int* device) { return give(device, 0); }

CUDART_API Status cudaSetDevice(int device) {
  return answer([&](Runtime& /*runtime*/) { require_device(device); });
}
CUDART_ALIAS(cudaSetDevice, cudaInitDevice);

CUDART_API Status cudaDriverGetVersion(int* version) { return give(version, 13000); }
CUDART_ALIAS(cudaDriverGetVersion, cudaRuntimeGetVersion);

}  // namespace attnparity::cudart
