attnparity_add_tests(tensor hwy::hwy)
