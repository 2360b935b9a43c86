# Part of the main build with ATTNPARITY_TORCH, or a project of its own: cmake -S backends/torch -B build-torch.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(attnparity_torch LANGUAGES CXX)
elseif(NOT ATTNPARITY_TORCH)
  return()
endif()

# The files are found directly: for a torch with CUDA, find_package(Torch) demands a toolkit that is not needed here.
set(TORCH_ROOT "" CACHE PATH "The folder with LibTorch's include/ and lib/. Default: the torch that python3 imports")
if(NOT TORCH_ROOT)
  execute_process(
    COMMAND python3 -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_library(torch_library torch PATHS "${TORCH_ROOT}/lib" NO_DEFAULT_PATH NO_CACHE)
find_library(torch_library torch NO_CACHE)
if(NOT torch_library)
  message(FATAL_ERROR "The LibTorch plugin needs torch: install it for python3, or set TORCH_ROOT to a LibTorch")
endif()
file(REAL_PATH "${torch_library}" torch_library)  # conda's torch package only links to the real files.
cmake_path(GET torch_library PARENT_PATH torch_lib_folder)
cmake_path(GET torch_lib_folder PARENT_PATH torch_prefix)
message(STATUS "LibTorch: ${torch_library}")

add_library(attnparity_torch MODULE torch_plugin.cpp)
target_compile_features(attnparity_torch PRIVATE cxx_std_20)
target_compile_options(attnparity_torch PRIVATE -O0)  # It only makes calls, and builds faster so.
target_include_directories(attnparity_torch PRIVATE ../plugin/include)
target_include_directories(attnparity_torch SYSTEM PRIVATE "${torch_prefix}/include")
# No symbol of libtorch.so is used, but loading it brings in the CUDA kernels where there are any.
target_link_libraries(attnparity_torch PRIVATE
  -Wl,--no-undefined -Wl,--push-state,--no-as-needed "${torch_library}" -Wl,--pop-state
  "${torch_lib_folder}/libtorch_cpu.so" "${torch_lib_folder}/libc10.so")
set_target_properties(attnparity_torch PROPERTIES
  CXX_VISIBILITY_PRESET hidden BUILD_RPATH "${torch_lib_folder}" INSTALL_RPATH "${torch_lib_folder}")

if(TARGET product)
  add_dependencies(product attnparity_torch)
endif()
install(TARGETS attnparity_torch LIBRARY DESTINATION lib/attnparity)  # Where backends/plugin/installation.cpp looks.
