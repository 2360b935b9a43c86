attnparity_add_tests(core)
