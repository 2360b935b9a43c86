// Allocations, copies and fills. A pointer tells where it points, so the direction of a copy is not read. Parameters
// at the end that change nothing here, such as a stream or flags, are left out.

#include <fmt/format.h>

#include <cstring>

#include "backends/a100.hpp"
#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {

struct PointerAttributes {
  Place place;
  int device;
  const void* on_device;
  const void* on_host;
};

namespace {

Status allocate_at(void** pointer, std::size_t size_bytes, Place place) {
  return answer([&](Runtime& runtime) {
    require(pointer != nullptr, "an allocation has no place for its result");
    *pointer = size_bytes == 0 ? nullptr : runtime.heap.allocate(size_bytes, place);
    if (*pointer != nullptr || size_bytes == 0) return;
    throw CallError(Status::no_memory, fmt::format("an A100 has no room for {} more bytes", size_bytes));
  });
}

/// `height` rows of `width_bytes`, each `pitch_bytes` after the last.
std::size_t reach_bytes(const void* start, std::size_t pitch_bytes, std::size_t width_bytes, std::size_t height) {
  require(start != nullptr, "a copy or a fill has a null pointer");
  require(width_bytes <= pitch_bytes, "the rows of a copy or a fill are wider than their pitch", Status::invalid_pitch);
  std::size_t reach = 0;
  require(
      !__builtin_mul_overflow(pitch_bytes, height - 1, &reach) && !__builtin_add_overflow(reach, width_bytes, &reach),
      "a copy or a fill is larger than any memory");
  return reach;
}

/// The address of a byte of a variable.
Status symbol_at(void** pointer, const void* symbol, std::size_t offset_bytes) {
  return answer([&](Runtime& runtime) {
    require(pointer != nullptr, "cudaGetSymbolAddress has no place for its result");
    *pointer = static_cast<std::byte*>(runtime.placed_variable(symbol).pointer) + offset_bytes;
  });
}

}  // namespace

CUDART_API Status cudaMalloc(void** pointer, std::size_t size_bytes) {
  return allocate_at(pointer, size_bytes, Place::device);
}
CUDART_ALIAS(cudaMalloc, cudaMallocAsync);
CUDART_ALIAS(cudaMalloc, cudaMallocAsync_ptsz);
CUDART_ALIAS(cudaMalloc, cudaMallocFromPoolAsync);
CUDART_ALIAS(cudaMalloc, cudaMallocFromPoolAsync_ptsz);

CUDART_API Status cudaMallocHost(void** pointer, std::size_t size_bytes) {
  return allocate_at(pointer, size_bytes, Place::pinned);
}
CUDART_ALIAS(cudaMallocHost, cudaHostAlloc);

CUDART_API Status cudaMallocManaged(void** pointer, std::size_t size_bytes) {
  return allocate_at(pointer, size_bytes, Place::managed);
}

CUDART_API Status cudaMallocPitch(void** pointer, std::size_t* pitch_bytes, std::size_t width_bytes,
                                  std::size_t height) {
  constexpr std::size_t unit_bytes = 512;
  const std::size_t pitch = (std::min(width_bytes, a100::global_bytes) + unit_bytes - 1) / unit_bytes * unit_bytes;
  std::size_t size_bytes = 0;
  if (__builtin_mul_overflow(pitch, height, &size_bytes)) size_bytes = SIZE_MAX;
  const Status status = give(pitch_bytes, pitch);
  return status == Status::success ? cudaMalloc(pointer, size_bytes) : status;
}

CUDART_API Status cudaFree(void* pointer) {
  return answer([&](Runtime& runtime) {
    require(pointer == nullptr || runtime.heap.free(pointer), "a pointer is freed twice, or was never allocated");
  });
}
CUDART_ALIAS(cudaFree, cudaFreeAsync);
CUDART_ALIAS(cudaFree, cudaFreeAsync_ptsz);
CUDART_ALIAS(cudaFree, cudaFreeHost);

CUDART_API Status cudaHostRegister(void* pointer, std::size_t size_bytes) {
  return answer([&](Runtime& runtime) {
    require(pointer != nullptr && runtime.heap.place_of(pointer) != Place::device,
            "cudaHostRegister needs host memory");
    runtime.heap.adopt({"the registered memory", {static_cast<std::byte*>(pointer), size_bytes}}, Place::pinned);
  });
}

CUDART_API Status cudaHostUnregister(void* pointer) {
  return answer([&](Runtime& runtime) { require(runtime.heap.disown(pointer), "a pointer was never registered"); });
}

CUDART_API Status cudaHostGetDevicePointer(void** on_device, void* on_host) { return give(on_device, on_host); }

CUDART_API Status cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
  Place place = Place::pageable;
  with_runtime([&](Runtime& runtime) { place = runtime.heap.place_of(pointer); });
  constexpr int no_device = -2;
  const bool is_known = place != Place::pageable;
  return give(attributes, {place, is_known ? 0 : no_device, is_known ? pointer : nullptr,
                           place == Place::device ? nullptr : pointer});
}

CUDART_API Status cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return answer([&](Runtime& runtime) {
    if (free_bytes != nullptr) *free_bytes = a100::global_bytes - runtime.heap.allocated_bytes();
    if (total_bytes != nullptr) *total_bytes = a100::global_bytes;
  });
}

CUDART_API Status cudaMemcpy2D(void* target, std::size_t target_pitch_bytes, const void* source,
                               std::size_t source_pitch_bytes, std::size_t width_bytes, std::size_t height) {
  return answer([&](Runtime& runtime) {
    if (width_bytes == 0 || height == 0) return;
    const Heap& heap = runtime.heap;
    const auto* from = heap.to_read(source, reach_bytes(source, source_pitch_bytes, width_bytes, height), "cudaMemcpy");
    auto* to = heap.to_write(target, reach_bytes(target, target_pitch_bytes, width_bytes, height), "cudaMemcpy");
    for (std::size_t row = 0; row < height; ++row) {
      std::memmove(to + row * target_pitch_bytes, from + row * source_pitch_bytes, width_bytes);
    }
  });
}
CUDART_ASYNC_TOO(cudaMemcpy2D);

CUDART_API Status cudaMemcpy(void* target, const void* source, std::size_t size_bytes) {
  return cudaMemcpy2D(target, size_bytes, source, size_bytes, size_bytes, 1);
}
CUDART_ASYNC_TOO(cudaMemcpy);

CUDART_API Status cudaMemset2D(void* target, std::size_t pitch_bytes, int value, std::size_t width_bytes,
                               std::size_t height) {
  return answer([&](Runtime& runtime) {
    if (width_bytes == 0 || height == 0) return;
    require(runtime.heap.place_of(target) != Place::pageable, "cudaMemset is given a pointer of the host's");
    auto* to = runtime.heap.to_write(target, reach_bytes(target, pitch_bytes, width_bytes, height), "cudaMemset");
    for (std::size_t row = 0; row < height; ++row) std::memset(to + row * pitch_bytes, value, width_bytes);
  });
}
CUDART_ASYNC_TOO(cudaMemset2D);

CUDART_API Status cudaMemset(void* target, int value, std::size_t size_bytes) {
  return cudaMemset2D(target, size_bytes, value, size_bytes, 1);
}
CUDART_ASYNC_TOO(cudaMemset);

CUDART_API Status cudaGetSymbolAddress(void** pointer, const void* symbol) { return symbol_at(pointer, symbol, 0); }

CUDART_API Status cudaGetSymbolSize(std::size_t* size_bytes, const void* symbol) {
  return answer([&](Runtime& runtime) {
    require(size_bytes != nullptr, "cudaGetSymbolSize has no place for its result");
    const Variable& variable = runtime.placed_variable(symbol);
    *size_bytes = variable.program->variable(variable.name).size();
  });
}

CUDART_API Status cudaMemcpyToSymbol(const void* symbol, const void* source, std::size_t size_bytes,
                                     std::size_t offset_bytes) {
  void* target = nullptr;
  const Status status = symbol_at(&target, symbol, offset_bytes);
  return status == Status::success ? cudaMemcpy(target, source, size_bytes) : status;
}
CUDART_ASYNC_TOO(cudaMemcpyToSymbol);

CUDART_API Status cudaMemcpyFromSymbol(void* target, const void* symbol, std::size_t size_bytes,
                                       std::size_t offset_bytes) {
  void* source = nullptr;
  const Status status = symbol_at(&source, symbol, offset_bytes);
  return status == Status::success ? cudaMemcpy(target, source, size_bytes) : status;
}
CUDART_ASYNC_TOO(cudaMemcpyFromSymbol);

/// There is one pool, and it keeps nothing.
CUDART_API Status cudaDeviceGetDefaultMemPool(const void** pool) {
  static const int only_pool = 0;
  return give<const void*>(pool, &only_pool);
}
CUDART_ALIAS(cudaDeviceGetDefaultMemPool, cudaDeviceGetMemPool);

}  // namespace attnparity::cudart
