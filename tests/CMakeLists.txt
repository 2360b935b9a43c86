include(Catch)

set(ATTNPARITY_TEST_FOLDERS ".*" CACHE STRING "A regex for the folders of tests/ whose C++ tests are built")
add_custom_target(test_programs)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(attnparity_test_support STATIC ${support_sources})
attnparity_vectorise(support/emulated_kernel.cpp)
attnparity_expose_folder(attnparity_test_support tests)
target_link_libraries(attnparity_test_support PUBLIC attnparity_judge Catch2::Catch2WithMain)

# The test program test_NAME, from the *_test.cpp files of the current folder, linked with the further arguments.
# Test code is not optimised: that halves its build time, and the work is done in the libraries.
function(attnparity_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(test_${name} ${sources})
  if(sources)
    attnparity_compile_together(test_${name})
  endif()
  target_link_libraries(test_${name} PRIVATE attnparity_test_support ${ARGN})
  target_compile_options(test_${name} PRIVATE -O0)
  add_dependencies(test_programs test_${name})
  catch_discover_tests(test_${name} TEST_PREFIX "${name}: " DISCOVERY_MODE PRE_TEST)
endfunction()

file(GLOB_RECURSE suites RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM suites CMakeLists.txt)
list(FILTER suites INCLUDE REGEX "^(${ATTNPARITY_TEST_FOLDERS})/")
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
