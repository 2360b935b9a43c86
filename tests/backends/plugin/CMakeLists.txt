attnparity_add_tests(plugin attnparity_plugin attnparity_reference)
target_compile_definitions(test_plugin PRIVATE TEST_LIBRARIES="${CMAKE_CURRENT_BINARY_DIR}")

foreach(library correct_plugin unruly_plugin malformed_plugin meddling_plugin serving_plugin fake_cuda)
  add_library(${library} MODULE ${library}.c)
  target_link_libraries(${library} PRIVATE attnparity_plugin_header m)
  target_compile_options(${library} PRIVATE -Wpedantic -Wno-unused-parameter)
  set_target_properties(${library} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(test_plugin ${library})
endforeach()
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME libcuda SUFFIX .so.1)
