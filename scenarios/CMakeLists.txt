attnparity_add_folder(scenarios)
target_link_libraries(attnparity_scenarios PUBLIC attnparity_runs)

# Defines builtin_KIND_files() from the JSON files of `folder`. They are compiled in, to work from any directory.
function(attnparity_embed kind folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(path IN LISTS files)
    cmake_path(GET path STEM name)
    file(READ "${path}" text)
    string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
  endforeach()
  configure_file(embedded.cpp.in ${kind}_files.cpp @ONLY)
  target_sources(attnparity_scenarios PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${kind}_files.cpp")
endfunction()

attnparity_embed(scenario builtin)
attnparity_embed(suite suites)
