# A stand-in for CUDA's shared runtime, which runs each launch on the PTX machine. It builds without a toolkit.
# A program that links these objects has them in place of the static runtime.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_cudart OBJECT ${sources})
attnparity_compile_together(attnparity_cudart)
attnparity_expose_folder(attnparity_cudart backends)
target_link_libraries(attnparity_cudart PUBLIC attnparity_ptx PRIVATE attnparity_zstd ${CMAKE_DL_LIBS})

add_library(attnparity_cudart_shared SHARED)
target_link_libraries(attnparity_cudart_shared PRIVATE attnparity_cudart)
target_link_options(attnparity_cudart_shared PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-Bsymbolic,--no-undefined")
set_target_properties(attnparity_cudart_shared PROPERTIES OUTPUT_NAME attnparity_cudart INSTALL_RPATH_USE_LINK_PATH ON)
set(libraries attnparity_cudart_shared)

# Each of these is empty, but has the soname and symbol version of one of CUDA's libraries, and depends on the stand-in.
# Once the worker has loaded them, the dynamic linker looks for none of those, whatever a plugin's RPATH says. Their
# files have other names, so that no search path ever finds one in place of the real library.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
foreach(soname libcudart.so.12 libcudart.so.13 libcuda.so.1)
  string(REGEX REPLACE "^lib(.*)[.]so[.]" "attnparity_as_\\1" name ${soname})
  file(CONFIGURE OUTPUT ${name}.map CONTENT "${soname} {};\n")
  add_library(${name} MODULE "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  target_link_libraries(${name} PRIVATE -Wl,--push-state,--no-as-needed attnparity_cudart_shared -Wl,--pop-state)
  target_link_options(${name} PRIVATE "LINKER:-soname,${soname},--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN")
  list(APPEND libraries ${name})
endforeach()

add_custom_target(attnparity_stand_in)
add_dependencies(attnparity_stand_in ${libraries})
add_dependencies(product attnparity_stand_in)
set_target_properties(attnparity_stand_in PROPERTIES LIBRARIES "${libraries}")
install(TARGETS ${libraries} LIBRARY DESTINATION lib/attnparity)  # Where backends/plugin/installation.cpp looks.
