attnparity_add_tests(ptx attnparity_ptx)
target_compile_definitions(test_ptx PRIVATE PTX_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
