add_subdirectory(simt)
add_subdirectory(cuda)

foreach(part plugin torch)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt")
    add_subdirectory(${part})
  endif()
endforeach()
