if(NOT ATTNPARITY_HAS_CUDA)
  return()
endif()
find_path(CUTE_INCLUDE_DIR cute/tensor.hpp REQUIRED)
set(CMAKE_CUDA_FLAGS_RELEASE "")  # Keeps assert. Device code is optimised all the same.

# Programs that nvcc compiles to PTX, and the stand-in for CUDA's runtime gives to the machine.
function(add_nvcc_tests name option)
  attnparity_add_tests(${name} attnparity_cudart CUDA::toolkit)
  target_sources(test_${name} PRIVATE ${ARGN})
  target_compile_options(test_${name} PRIVATE --extended-lambda --expt-relaxed-constexpr ${option})
  target_include_directories(test_${name} SYSTEM PRIVATE "${CUTE_INCLUDE_DIR}")
  set_target_properties(test_${name} PROPERTIES CUDA_ARCHITECTURES 80-virtual)
endfunction()

add_nvcc_tests(nvcc -lineinfo arithmetic_test.cu language_test.cu libraries_test.cu matrices_test.cu)
add_nvcc_tests(nvcc_debug -G language_test.cu)
