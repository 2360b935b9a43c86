# The benchmarks draw the same kinds of case.
add_library(attnparity_sweep_cases STATIC cases.cpp)
attnparity_expose_folder(attnparity_sweep_cases tests)
target_link_libraries(attnparity_sweep_cases PUBLIC attnparity_judge)

attnparity_add_tests(sweep
  attnparity_reference attnparity_scenarios attnparity_kernels attnparity_plugin attnparity_faulty attnparity_sweep_cases)
if(ATTNPARITY_TORCH)
  add_dependencies(test_sweep attnparity_torch)
endif()
