# Lets `target` and what links it include "FOLDER/...", for a top-level folder or a layer. Each is reached
# through an include root of its own, so an include against the dependency directions does not compile.
function(attnparity_expose_folder target folder)
  string(REPLACE / - name ${folder})
  set(root "${PROJECT_BINARY_DIR}/include/${name}")
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY "${root}/${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${root}/${folder}" SYMBOLIC)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${root}>")
endfunction()

# Compiles up to eight files of a folder as one unit, which halves the time: most goes to the headers that they share.
# A file that defines a macro, or that has options of its own, is compiled alone.
function(attnparity_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(STRINGS "${source}" macros REGEX "^#define")
    if(NOT macros)
      file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${source}")
      cmake_path(GET path PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER "${folder}" folder)
      list(LENGTH ${folder}_files count)
      list(APPEND ${folder}_files "${source}")
      math(EXPR unit "${count} / 8")
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${unit})
    endif()
  endforeach()
endfunction()

# The static library attnparity_FOLDER, from every .cpp file below the current folder.
function(attnparity_add_folder folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(attnparity_${folder} STATIC ${sources})
  attnparity_compile_together(attnparity_${folder})
  attnparity_expose_folder(attnparity_${folder} ${folder})
endfunction()
