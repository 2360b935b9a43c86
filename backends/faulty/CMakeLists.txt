file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_faulty STATIC ${sources})
attnparity_compile_together(attnparity_faulty)
attnparity_expose_folder(attnparity_faulty backends)
target_link_libraries(attnparity_faulty PUBLIC attnparity_call)
# The kernel's loops over a tile are marked `omp simd`; these flags vectorise them and change no rounding.
target_compile_options(attnparity_faulty PRIVATE -fopenmp-simd -fno-trapping-math)
