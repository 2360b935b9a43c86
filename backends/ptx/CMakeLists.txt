file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_ptx STATIC ${sources})
attnparity_expose_folder(attnparity_ptx backends)
target_link_libraries(attnparity_ptx PUBLIC attnparity_call attnparity_simt PRIVATE hwy::hwy)
