attnparity_add_folder(reference)
target_link_libraries(attnparity_reference PUBLIC attnparity_judge PRIVATE Eigen3::Eigen hwy::hwy)
attnparity_vectorise(fp32_sums.cpp strip_budget.cpp)
