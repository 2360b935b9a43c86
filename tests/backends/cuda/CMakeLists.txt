attnparity_add_tests(kernels attnparity_kernels attnparity_reference attnparity_simt)
target_sources(test_kernels PRIVATE gradient_bounds.cpp)

add_library(fake_driver MODULE fake_driver.c)
target_compile_options(fake_driver PRIVATE -Wno-unused-parameter)
set_target_properties(fake_driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_executable(describe_gpu describe_gpu.cpp)
target_link_libraries(describe_gpu PRIVATE attnparity_kernels)
add_dependencies(test_kernels fake_driver describe_gpu)
set_property(SOURCE driver_test.cpp PROPERTY COMPILE_DEFINITIONS
  FAKE_DRIVER_FOLDER="${CMAKE_CURRENT_BINARY_DIR}" DESCRIBE_GPU="$<TARGET_FILE:describe_gpu>"
  CUDA_MAJOR=$<IF:$<BOOL:${ATTNPARITY_HAS_CUDA}>,${CUDAToolkit_VERSION_MAJOR},0>)
