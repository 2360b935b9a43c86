file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(attnparity_tolerance STATIC ${sources})
attnparity_expose_folder(attnparity_tolerance tools)
target_link_libraries(attnparity_tolerance PUBLIC attnparity_wiring PRIVATE attnparity_faulty)
