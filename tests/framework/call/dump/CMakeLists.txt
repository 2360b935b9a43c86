attnparity_add_tests(dump attnparity_runs attnparity_reference)

# tools/fuzz/fuzz.py builds these with sanitizers. Here they are only kept compiling.
file(GLOB fuzz_targets CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tools/fuzz/*.cpp")
add_library(fuzz_targets OBJECT ${fuzz_targets})
target_link_libraries(fuzz_targets PRIVATE attnparity_ptx attnparity_reference)
attnparity_expose_folder(fuzz_targets tools)
target_compile_options(fuzz_targets PRIVATE -O0)
