# What find_package(attnparity) gives. The libraries are shared and hold all that they use of ours, so a user's build
# needs none of our private headers or dependencies' packages.
include(CMakePackageConfigHelpers)

# The host executor once more, with its symbols visible.
get_target_property(executor_sources attnparity_simt SOURCES)
get_target_property(kernel_options attnparity_simt INTERFACE_COMPILE_OPTIONS)
add_library(attnparity_simt_shared SHARED ${executor_sources})
target_include_directories(attnparity_simt_shared PRIVATE "$<TARGET_PROPERTY:attnparity_simt,INCLUDE_DIRECTORIES>")
target_link_libraries(attnparity_simt_shared PRIVATE attnparity_call Boost::context hwy::hwy)
target_compile_features(attnparity_simt_shared INTERFACE cxx_std_20)
target_compile_options(attnparity_simt_shared INTERFACE ${kernel_options})
set_target_properties(attnparity_simt_shared PROPERTIES
  EXPORT_NAME simt OUTPUT_NAME attnparity_simt CXX_VISIBILITY_PRESET default)

# The same header for nvcc, which needs no library.
add_library(attnparity_simt_device INTERFACE)
target_compile_options(attnparity_simt_device INTERFACE ${kernel_options})

set_target_properties(attnparity_simt_device PROPERTIES EXPORT_NAME simt_device)
set_target_properties(attnparity_plugin_header PROPERTIES EXPORT_NAME plugin)
set_target_properties(attnparity_testing PROPERTIES EXPORT_NAME testing)

# Sources written for an earlier version still compile. Before 1.0, a minor version may change the structs' layout.
set(libraries attnparity_simt_shared attnparity_testing)
set_target_properties(${libraries} PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH_USE_LINK_PATH ON)
foreach(library IN LISTS libraries)
  target_link_options(${library} PRIVATE -Wl,--exclude-libs,ALL)
endforeach()
add_dependencies(product ${libraries})

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/attnparity")
install(TARGETS ${libraries} attnparity_simt_device attnparity_plugin_header attnparity EXPORT attnparity
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT attnparity NAMESPACE attnparity:: FILE attnparityConfig.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(attnparityConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/attnparityConfigVersion.cmake" DESTINATION "${package_folder}")
