attnparity_add_tests(linalg hwy::hwy)
