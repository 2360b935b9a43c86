attnparity_add_tests(ptx attnparity_ptx)
target_compile_definitions(test_ptx PRIVATE PTX_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
target_sources(test_ptx PRIVATE forms.cpp numbers.cpp)
