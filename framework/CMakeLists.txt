# The library attnparity_LAYER, which may include only itself and the layers that were added before it.
set(previous "")
macro(attnparity_add_layer layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_library(attnparity_${layer} STATIC ${sources})
  attnparity_compile_together(attnparity_${layer})
  attnparity_expose_folder(attnparity_${layer} framework/${layer})
  target_link_libraries(attnparity_${layer} PUBLIC ${previous} ${ARGN})
  set(previous attnparity_${layer})
endmacro()

attnparity_add_layer(base
  Boost::headers fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PRIVATE hwy::hwy ZLIB::ZLIB ${CMAKE_DL_LIBS})
attnparity_add_layer(call)
attnparity_add_layer(judge)
attnparity_add_layer(record)
attnparity_add_layer(explain)
attnparity_add_layer(runs)

set_source_files_properties(base/core/version.cpp PROPERTIES
  COMPILE_DEFINITIONS ATTNPARITY_VERSION="${PROJECT_VERSION}")
file(GLOB steps call/score/steps/*.cpp)  # Each has private functions of the same names.
set_source_files_properties(${steps} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
attnparity_vectorise(base/tensor/elements.cpp judge/blind_budget.cpp judge/row_view.cpp judge/statistics.cpp
  explain/diagnosis/key_fit.cpp explain/diagnosis/key_span.cpp explain/diagnosis/row_call.cpp explain/diagnosis/hypotheses/online_softmax.cpp
  explain/diagnosis/hypotheses/rounded_scores.cpp)
