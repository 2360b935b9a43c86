cmake_minimum_required(VERSION 3.25)
project(my_attention LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(attnparity REQUIRED)

# For the host executor: the C++ compiler builds the kernel's source, and no GPU is needed.
add_library(my_attention_host MODULE host.cpp)
target_link_libraries(my_attention_host PRIVATE attnparity::plugin attnparity::simt)

enable_testing()
add_test(NAME gate_on_the_host COMMAND attnparity::attnparity gate quick --plugin $<TARGET_FILE:my_attention_host>)

# For GPUs, if there is an nvcc: the same source.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80)
  endif()
  enable_language(CUDA)
  add_library(my_attention_cuda MODULE plugin.cu)
  target_compile_features(my_attention_cuda PRIVATE cuda_std_20)
  target_link_libraries(my_attention_cuda PRIVATE attnparity::plugin attnparity::simt_device)
  # These two, and the PTX of architecture 80, let --device host:sm80 run it without a GPU and name a source line.
  set_target_properties(my_attention_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
  target_compile_options(my_attention_cuda PRIVATE -lineinfo)
endif()
