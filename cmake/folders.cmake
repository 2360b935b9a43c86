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

# The static library attnparity_FOLDER, from every .cpp file below the current folder.
function(attnparity_add_folder folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(attnparity_${folder} STATIC ${sources})
  attnparity_expose_folder(attnparity_${folder} ${folder})
endfunction()
