add_library(attnparity_plugin_header INTERFACE)
target_include_directories(attnparity_plugin_header INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

# The worker links nothing else of ours, so that no library of ours can clash with a plugin's.
file(GLOB worker_sources CONFIGURE_DEPENDS worker/*.cpp)
add_executable(attnparity-worker ${worker_sources})
attnparity_expose_folder(attnparity-worker backends)
target_link_libraries(attnparity-worker PRIVATE attnparity_plugin_header Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB loader_sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_plugin STATIC ${loader_sources})
attnparity_compile_together(attnparity_plugin)
attnparity_expose_folder(attnparity_plugin backends)
target_link_libraries(attnparity_plugin PUBLIC attnparity_call attnparity_plugin_header PRIVATE ${CMAKE_DL_LIBS})

add_dependencies(attnparity_plugin attnparity-worker)
add_dependencies(attnparity-worker attnparity_stand_in)
add_dependencies(product attnparity-worker)
install(TARGETS attnparity-worker RUNTIME DESTINATION bin)  # Where installation.cpp looks.
install(FILES include/attnparity/plugin.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/attnparity")
