attnparity_add_folder(framework)
target_link_libraries(attnparity_framework
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Eigen3::Eigen hwy::hwy ZLIB::ZLIB)
set_source_files_properties(core/version.cpp PROPERTIES COMPILE_DEFINITIONS ATTNPARITY_VERSION="${PROJECT_VERSION}")
attnparity_vectorise(judge/row_view.cpp judge/statistics.cpp)
