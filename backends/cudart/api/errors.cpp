#include <algorithm>
#include <array>
#include <utility>

#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {
namespace {

struct Wording {
  Status status;
  const char* name;
  const char* text;
};

constexpr auto wordings = std::to_array<Wording>({
    {Status::success, "cudaSuccess", "no error"},
    {Status::invalid_value, "cudaErrorInvalidValue", "invalid argument"},
    {Status::no_memory, "cudaErrorMemoryAllocation", "out of memory"},
    {Status::invalid_configuration, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
    {Status::invalid_pitch, "cudaErrorInvalidPitchValue", "invalid pitch argument"},
    {Status::invalid_symbol, "cudaErrorInvalidSymbol", "invalid device symbol"},
    {Status::invalid_function, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {Status::invalid_device, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {Status::invalid_handle, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {Status::launch_failure, "cudaErrorLaunchFailure", "unspecified launch failure"},
    {Status::not_supported, "cudaErrorNotSupported", "operation not supported"},
});

Wording wording_of(Status status) {
  const auto* found = std::ranges::find(wordings, status, &Wording::status);
  return found == wordings.end() ? Wording{status, "unrecognized error code", "unrecognized error code"} : *found;
}

}  // namespace

CUDART_API Status cudaPeekAtLastError() {
  const Status lasting = nothing_to_do();
  return lasting == Status::success ? last_error() : lasting;
}

CUDART_API Status cudaGetLastError() {
  const Status status = cudaPeekAtLastError();
  last_error() = Status::success;
  return status;
}

CUDART_API const char* cudaGetErrorName(Status status) { return wording_of(status).name; }

CUDART_API const char* cudaGetErrorString(Status status) {
  const char* text = wording_of(status).text;
  with_runtime([&](Runtime& runtime) {
    if (status != Status::success && status == runtime.lasting_error) text = runtime.lasting_reason.c_str();
  });
  return text;
}

}  // namespace attnparity::cudart
