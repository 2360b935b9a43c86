attnparity_add_tests(mask)
