if(ATTNPARITY_TORCH)
  attnparity_add_tests(torch attnparity_plugin attnparity_reference)
  add_dependencies(test_torch attnparity_torch)
endif()
