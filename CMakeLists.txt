cmake_minimum_required(VERSION 3.25)
project(attnparity VERSION 0.2.0 LANGUAGES C CXX)

set(ATTNPARITY_CUDA AUTO CACHE STRING "Compile the kernels for GPUs too: ON, OFF, or AUTO (if nvcc is found)")
option(ATTNPARITY_TORCH "Build the LibTorch plugin" OFF)
option(ATTNPARITY_TESTS "Build the tests and benchmarks" OFF)
option(ATTNPARITY_PYTHON "Build the Python package" ${ATTNPARITY_TESTS})  # The tests need it.
option(ATTNPARITY_WERROR "Treat compiler warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/cuda.cmake)
include(cmake/dependencies.cmake)
include(cmake/folders.cmake)

# Everything that is installed; each folder adds its own programs and modules to it.
add_custom_target(product ALL)

add_subdirectory(framework)
add_subdirectory(reference)
add_subdirectory(backends)
add_subdirectory(scenarios)
add_subdirectory(reports)
add_subdirectory(tools)
if(NOT SKBUILD)
  include(cmake/package.cmake)
endif()

if(ATTNPARITY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
