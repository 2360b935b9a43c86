attnparity_add_tests(io)
