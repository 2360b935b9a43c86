# Enables CUDA as ATTNPARITY_CUDA asks, and sets ATTNPARITY_HAS_CUDA. Without it the kernels run on the host only.
string(TOUPPER "${ATTNPARITY_CUDA}" cuda_choice)
set(ATTNPARITY_HAS_CUDA OFF)
if(NOT cuda_choice)
  return()
endif()

# Stops if CUDA was demanded, and otherwise says why it is left out.
macro(attnparity_do_without_cuda reason)
  if(NOT cuda_choice STREQUAL "AUTO")
    message(FATAL_ERROR "ATTNPARITY_CUDA is ${ATTNPARITY_CUDA}, but ${reason}. Set it to OFF to build without CUDA.")
  endif()
  message(STATUS "The kernels will run on the host only: ${reason}")
endmacro()

if(CMAKE_VERSION VERSION_LESS 3.25.2)
  attnparity_do_without_cuda("nvcc's C++20 needs CMake 3.25.2 or later, and this is ${CMAKE_VERSION}")
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  attnparity_do_without_cuda("no working nvcc was found")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)  # Code and PTX for both: sm_80's PTX for our machine, sm_90's for later GPUs.
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  attnparity_do_without_cuda("C++20 needs nvcc 12 or later, and this is ${CMAKE_CUDA_COMPILER_VERSION}")
  return()
endif()

find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # So that the program starts on a machine with no driver.
set(ATTNPARITY_HAS_CUDA ON)
