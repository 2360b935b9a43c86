#pragma once

// What the stand-in needs of CUDA's binary interface, so that it builds without a toolkit. The types have the layouts
// of those in driver_types.h, in releases 12 and 13.

#define CUDART_API extern "C" __attribute__((visibility("default")))

/// A further name for a function. Its caller may pass more arguments, which the function then ignores. The suffixes
/// _ptsz and _ptds come from nvcc's --default-stream per-thread.
// NOLINTNEXTLINE(bugprone-macro-parentheses, readability-identifier-naming)
#define CUDART_ALIAS(function, name) CUDART_API decltype(function) name __attribute__((alias(#function)))

#define CUDART_ASYNC_TOO(function)         \
  CUDART_ALIAS(function, function##_ptds); \
  CUDART_ALIAS(function, function##Async); \
  CUDART_ALIAS(function, function##Async_ptsz)

namespace attnparity::cudart {

enum class Status : int {
  success = 0,
  invalid_value = 1,
  no_memory = 2,
  invalid_configuration = 9,
  invalid_pitch = 12,
  invalid_symbol = 13,
  invalid_function = 98,
  invalid_device = 101,
  invalid_handle = 400,
  launch_failure = 719,
  not_supported = 801,
};

struct Dim3 {
  unsigned x;
  unsigned y;
  unsigned z;
};

}  // namespace attnparity::cudart
