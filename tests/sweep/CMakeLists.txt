# The benchmarks draw the same kinds of case.
add_library(attnparity_sweep_cases STATIC cases.cpp)
attnparity_expose_folder(attnparity_sweep_cases tests)
target_link_libraries(attnparity_sweep_cases PUBLIC attnparity_judge)

add_library(attnparity_serving_kernel STATIC serving_kernel.cpp)
attnparity_expose_folder(attnparity_serving_kernel tests)
target_link_libraries(attnparity_serving_kernel PUBLIC attnparity_call attnparity_kernels)

attnparity_add_tests(sweep
  attnparity_reference attnparity_scenarios attnparity_kernels attnparity_plugin attnparity_faulty attnparity_sweep_cases
  attnparity_serving_kernel)
if(ATTNPARITY_TORCH)
  add_dependencies(test_sweep attnparity_torch)
endif()
