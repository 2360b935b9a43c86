add_executable(bench_timer EXCLUDE_FROM_ALL timer.cpp)
target_link_libraries(bench_timer PRIVATE attnparity_wiring attnparity_faulty)
add_custom_target(benchmarks DEPENDS bench_timer)

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory("${folder}" EXCLUDE_FROM_ALL)
endforeach()
