# FlashAttention-2's kernels as a plugin. They are compiled to PTX only, which is all that emulation needs.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
project(flash_attn LANGUAGES CUDA)

set(FLASH_ATTN "" CACHE PATH "The unpacked source package of flash-attn")

foreach(header ATen/cuda/CUDAGeneratorImpl.h ATen/cuda/detail/UnpackRaw.cuh c10/cuda/CUDAException.h)
  file(CONFIGURE OUTPUT "torch/${header}" CONTENT "#include \"torch_stand_ins.cuh\"\n")
endforeach()

include_directories(. ../../../backends/plugin/include "${PROJECT_BINARY_DIR}/torch" "${FLASH_ATTN}/csrc/flash_attn/src"
  "${FLASH_ATTN}/csrc/cutlass/include")
# Those of its setup.py, and then ours.
add_compile_options(-O3 -std=c++17 --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math
  -U__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_CONVERSIONS__ -U__CUDA_NO_HALF2_OPERATORS__
  -U__CUDA_NO_BFLOAT16_CONVERSIONS__ -lineinfo -Xcompiler=-fPIC,-Wno-deprecated-declarations)

add_library(flash_attn MODULE from_host.cu plugin.cu split.cu)
foreach(element bfloat16_t half_t)
  foreach(dim 64 128)
    add_library(${element}_${dim} OBJECT backward.cu forward.cu)
    target_compile_definitions(${element}_${dim} PRIVATE ELEMENT=cutlass::${element} HEAD_DIM=${dim})
    target_link_libraries(flash_attn PRIVATE ${element}_${dim})
  endforeach()
endforeach()
