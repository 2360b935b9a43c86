find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 2.12 CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind 2.12: pip install nanobind, or set ATTNPARITY_PYTHON to OFF")
endif()

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(attnparity_python STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN attnparity ${sources})
attnparity_compile_together(attnparity_python)
target_link_libraries(attnparity_python PRIVATE attnparity_wiring attnparity_ptx)
target_link_options(attnparity_python PRIVATE -Wl,--exclude-libs,ALL)  # Other modules bring their own CUDA runtime.
set_target_properties(attnparity_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH_USE_LINK_PATH ON)
get_target_property(nanobind_library attnparity_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)

# The module's types. They lie beside the package's sources, where mypy looks.
set(stub "${CMAKE_CURRENT_SOURCE_DIR}/attnparity/_core.pyi")
nanobind_add_stub(attnparity_stub MODULE _core OUTPUT "${stub}" PYTHON_PATH $<TARGET_FILE_DIR:attnparity_python>
  DEPENDS attnparity_python)
add_dependencies(product attnparity_stub)

# The package's folder is laid out as an installation prefix, so the module finds bin/ and lib/ beside itself.
if(SKBUILD)
  set(package .)  # pyproject.toml makes that folder the prefix, and adds the Python files.
else()
  set(package "${Python_SITEARCH}/attnparity")
  install(DIRECTORY attnparity/ DESTINATION "${package}" PATTERN __pycache__ EXCLUDE)
  # A wheel's metadata, by which pytest finds the plugin and pip the extras.
  set(info "${CMAKE_CURRENT_BINARY_DIR}/attnparity-${PROJECT_VERSION}.dist-info")
  file(REMOVE_RECURSE "${info}")
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "import scikit_build_core.build as build; build.prepare_metadata_for_build_wheel('${CMAKE_CURRENT_BINARY_DIR}')"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/pyproject.toml")
  install(DIRECTORY "${info}/" DESTINATION "${Python_SITEARCH}/attnparity.dist-info")
  install(TARGETS attnparity attnparity-worker RUNTIME DESTINATION "${package}/bin")
  get_target_property(stand_in attnparity_stand_in LIBRARIES)
  install(TARGETS ${stand_in} LIBRARY DESTINATION "${package}/lib/attnparity")
  if(TARGET attnparity_torch)
    install(TARGETS attnparity_torch LIBRARY DESTINATION "${package}/lib/attnparity")
  endif()
endif()
install(TARGETS attnparity_python LIBRARY DESTINATION "${package}")
install(FILES "${stub}" DESTINATION "${package}")

# conda's compilers write their environment's path into all that they link, and CMake does not know of it.
option(ATTNPARITY_REMOVE_RPATH "Remove every library search path from the wheel's binaries, with patchelf" OFF)
if(ATTNPARITY_REMOVE_RPATH)
  install(CODE [[
    file(GLOB binaries "${CMAKE_INSTALL_PREFIX}/*.so" "${CMAKE_INSTALL_PREFIX}/bin/*"
      "${CMAKE_INSTALL_PREFIX}/lib/attnparity/*")
    execute_process(COMMAND patchelf --remove-rpath ${binaries} COMMAND_ERROR_IS_FATAL ANY)
    file(GLOB names "${CMAKE_INSTALL_PREFIX}/lib/attnparity/libattnparity_as_*")  # They need the stand-in beside them.
    execute_process(COMMAND patchelf --set-rpath $ORIGIN ${names} COMMAND_ERROR_IS_FATAL ANY)
  ]])
endif()
