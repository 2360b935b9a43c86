file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_wiring STATIC ${sources})
attnparity_compile_together(attnparity_wiring)
attnparity_expose_folder(attnparity_wiring tools)
target_link_libraries(attnparity_wiring
  PUBLIC attnparity_faulty attnparity_kernels attnparity_plugin attnparity_reference
         attnparity_reports attnparity_runs attnparity_scenarios)
