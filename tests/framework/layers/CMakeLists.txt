# With the include roots of one layer, a header of the next is not found.
set(layers base call judge record explain runs)
set(next_headers call/problem/problem.hpp judge/judge.hpp record/report.hpp explain/shrink.hpp runs/gate/gate.hpp)
foreach(layer header IN ZIP_LISTS layers next_headers)
  if(header)
    set(roots "$<TARGET_PROPERTY:attnparity_${layer},INCLUDE_DIRECTORIES>")
    add_test(NAME "layers: ${layer} cannot include ${header}" COMMAND_EXPAND_LISTS
      COMMAND "${CMAKE_CXX_COMPILER}" "-I$<JOIN:${roots},;-I>" -E -x c++ -include framework/${header} /dev/null)
    set_tests_properties("layers: ${layer} cannot include ${header}" PROPERTIES
      PASS_REGULAR_EXPRESSION "framework/${header}: No such file"
      REQUIRED_FILES "${PROJECT_SOURCE_DIR}/framework/${header}")  # One that was renamed is not found either.
  endif()
endforeach()
