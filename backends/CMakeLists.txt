add_subdirectory(simt)
add_subdirectory(cuda)
add_subdirectory(plugin)
add_subdirectory(torch)
