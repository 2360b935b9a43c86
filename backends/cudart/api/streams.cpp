// Streams and events, and the calls that only wait or give a hint. Work is done by the time that it is queued.

#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {

/// Also a stream's handle.
struct Mark {
  std::size_t launches = 0;
};

CUDART_API Status cudaEventCreate(Mark** handle) {
  return answer([&](Runtime& /*runtime*/) {
    require(handle != nullptr, "a new stream or event has no place for its handle");
    static auto& marks = *new std::list<Mark>;  // None is freed, so a stale handle harms nothing.
    *handle = &marks.emplace_back();
  });
}
CUDART_ALIAS(cudaEventCreate, cudaEventCreateWithFlags);
CUDART_ALIAS(cudaEventCreate, cudaStreamCreate);
CUDART_ALIAS(cudaEventCreate, cudaStreamCreateWithFlags);
CUDART_ALIAS(cudaEventCreate, cudaStreamCreateWithPriority);

CUDART_API Status cudaEventRecord(Mark* event) {
  return answer([&](Runtime& runtime) {
    require(event != nullptr, "an event is null", Status::invalid_handle);
    event->launches = runtime.launches;
  });
}
CUDART_ALIAS(cudaEventRecord, cudaEventRecord_ptsz);
CUDART_ALIAS(cudaEventRecord, cudaEventRecordWithFlags);
CUDART_ALIAS(cudaEventRecord, cudaEventRecordWithFlags_ptsz);

/// Each launch takes a millisecond, so a program that picks its fastest kernel picks the same one in every run.
CUDART_API Status cudaEventElapsedTime(float* milliseconds, const Mark* start, const Mark* end) {
  return answer([&](Runtime& /*runtime*/) {
    require(milliseconds != nullptr && start != nullptr && end != nullptr, "an event is null", Status::invalid_handle);
    *milliseconds = static_cast<float>(end->launches) - static_cast<float>(start->launches);
  });
}
CUDART_ALIAS(cudaEventElapsedTime, cudaEventElapsedTime_v2);

CUDART_API Status cudaLaunchHostFunc(void* /*stream*/, void (*function)(void*), void* data) {
  const Status status = nothing_to_do();
  if (status == Status::success) function(data);
  return status;
}
CUDART_ALIAS(cudaLaunchHostFunc, cudaLaunchHostFunc_ptsz);

CUDART_API Status cudaStreamAddCallback(void* stream, void (*function)(void*, Status, void*), void* data) {
  function(stream, nothing_to_do(), data);
  return nothing_to_do();
}
CUDART_ALIAS(cudaStreamAddCallback, cudaStreamAddCallback_ptsz);

/// No stream is ever captured, and all have priority 0 and the default flags.
CUDART_API Status cudaStreamIsCapturing(void* /*stream*/, int* result) { return give(result, 0); }
CUDART_ALIAS(cudaStreamIsCapturing, cudaStreamIsCapturing_ptsz);
CUDART_ALIAS(cudaStreamIsCapturing, cudaStreamGetDevice);
CUDART_ALIAS(cudaStreamIsCapturing, cudaStreamGetFlags);
CUDART_ALIAS(cudaStreamIsCapturing, cudaStreamGetPriority);

CUDART_API Status cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = 0;
  return nothing_to_do();
}

CUDART_API Status cudaDeviceSynchronize() { return nothing_to_do(); }
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamSynchronize);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamSynchronize_ptsz);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamQuery);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamQuery_ptsz);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamWaitEvent);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamWaitEvent_ptsz);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamDestroy);
CUDART_ALIAS(cudaDeviceSynchronize, cudaEventSynchronize);
CUDART_ALIAS(cudaDeviceSynchronize, cudaEventQuery);
CUDART_ALIAS(cudaDeviceSynchronize, cudaEventDestroy);

// Hints, which change no result.
CUDART_ALIAS(cudaDeviceSynchronize, cudaFuncSetCacheConfig);
CUDART_ALIAS(cudaDeviceSynchronize, cudaFuncSetSharedMemConfig);
CUDART_ALIAS(cudaDeviceSynchronize, cudaDeviceSetCacheConfig);
CUDART_ALIAS(cudaDeviceSynchronize, cudaDeviceSetSharedMemConfig);
CUDART_ALIAS(cudaDeviceSynchronize, cudaDeviceSetLimit);
CUDART_ALIAS(cudaDeviceSynchronize, cudaSetDeviceFlags);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamSetAttribute);
CUDART_ALIAS(cudaDeviceSynchronize, cudaStreamSetAttribute_ptsz);
CUDART_ALIAS(cudaDeviceSynchronize, cudaCtxResetPersistingL2Cache);
CUDART_ALIAS(cudaDeviceSynchronize, cudaMemAdvise);
CUDART_ALIAS(cudaDeviceSynchronize, cudaMemPrefetchAsync);
CUDART_ALIAS(cudaDeviceSynchronize, cudaMemPrefetchAsync_ptsz);
CUDART_ALIAS(cudaDeviceSynchronize, cudaMemPoolSetAttribute);
CUDART_ALIAS(cudaDeviceSynchronize, cudaMemPoolTrimTo);
CUDART_ALIAS(cudaDeviceSynchronize, cudaProfilerStart);
CUDART_ALIAS(cudaDeviceSynchronize, cudaProfilerStop);

}  // namespace attnparity::cudart
