attnparity_add_folder(scenarios)
target_link_libraries(attnparity_scenarios PUBLIC attnparity_framework)

# The built-in scenarios are compiled in, so that they work from any directory.
file(GLOB builtin_files CONFIGURE_DEPENDS builtin/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${builtin_files})
set(builtin_entries "")
foreach(path IN LISTS builtin_files)
  cmake_path(GET path STEM name)
  file(READ "${path}" text)
  string(APPEND builtin_entries "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
configure_file(builtin.cpp.in builtin.cpp @ONLY)
target_sources(attnparity_scenarios PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/builtin.cpp")
