attnparity_add_tests(simt attnparity_simt hwy::hwy)

# CuTe is the source of the fragment layouts, and needs CUDA's headers.
find_package(CUDAToolkit REQUIRED)
find_path(CUTE_INCLUDE_DIR cute/tensor.hpp REQUIRED)
target_sources(test_simt PRIVATE cute_layouts.cpp)
target_include_directories(test_simt SYSTEM PRIVATE "${CUTE_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
