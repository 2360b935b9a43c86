if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# The first finding ends the program. -Og and line tables alone keep the build short.
set(CMAKE_CXX_FLAGS_SANITIZE
  "-Og -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS")

# The build tree has the layout of an installation, so a program finds its plugins the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/attnparity")

# Results must not depend on which products the compiler chooses to fuse: every FMA is written out.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra;-Wshadow>")
if(ATTNPARITY_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>")
endif()

# For sources that use ATTNPARITY_VECTORISED. Nothing reads floating-point exception flags, and no result changes
# but by the order of a loop's declared reductions.
set(ATTNPARITY_VECTORISE_OPTIONS -O3 -fopenmp-simd -fno-trapping-math)
function(attnparity_vectorise)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${ATTNPARITY_VECTORISE_OPTIONS}")
endfunction()
