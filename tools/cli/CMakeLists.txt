file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(attnparity ${sources})
attnparity_compile_together(attnparity)
target_link_libraries(attnparity PRIVATE attnparity_wiring CLI11::CLI11)
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH libraries_from_program "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(attnparity PROPERTIES
  INSTALL_RPATH "$ORIGIN/${libraries_from_program}"
  INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(product attnparity)
install(TARGETS attnparity RUNTIME)
