file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_simt STATIC ${sources})
attnparity_expose_folder(attnparity_simt backends)
target_include_directories(attnparity_simt PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(attnparity_simt PRIVATE attnparity_call Boost::context hwy::hwy)

# What a kernel's source needs for the same bits on both sides. Only nvcc knows `#pragma unroll`, and GCC vectorises
# a loop that selects between floats only if it need not keep their exception flags.
target_compile_options(attnparity_simt INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-trapping-math;-Wno-unknown-pragmas>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false>")

install(DIRECTORY include/attnparity TYPE INCLUDE)
