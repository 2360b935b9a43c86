# FlashAttention-2's kernels as a plugin. They are compiled to PTX only, which is all that emulation needs.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
project(flash_attn LANGUAGES CUDA)

set(FLASH_ATTN "" CACHE PATH "The unpacked source package of flash-attn")

foreach(header ATen/cuda/CUDAGeneratorImpl.h ATen/cuda/detail/UnpackRaw.cuh c10/cuda/CUDAException.h)
  file(CONFIGURE OUTPUT "torch/${header}" CONTENT "#include \"torch_stand_ins.cuh\"\n")
endforeach()

add_library(flash_attn MODULE backward.cu forward.cu plugin.cu split.cu)
target_include_directories(flash_attn PRIVATE . ../../../backends/plugin/include "${PROJECT_BINARY_DIR}/torch"
  "${FLASH_ATTN}/csrc/flash_attn/src" "${FLASH_ATTN}/csrc/cutlass/include")
# Those of its setup.py, and -lineinfo.
target_compile_options(flash_attn PRIVATE -O3 -std=c++17 --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math
  -U__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_CONVERSIONS__ -U__CUDA_NO_HALF2_OPERATORS__
  -U__CUDA_NO_BFLOAT16_CONVERSIONS__ -lineinfo)
