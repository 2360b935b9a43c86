// The ways into CUDA's driver, each of which is refused. So no library reaches a real GPU with the machine's addresses.

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {

CUDART_API Status cuInit() {
  Dl_info caller{};
  const bool is_known = ::dladdr(__builtin_return_address(0), &caller) != 0 && caller.dli_fname != nullptr;
  const std::string library = is_known ? std::filesystem::path(caller.dli_fname).filename() : "it";
  return answer([&](Runtime& /*runtime*/) {
    throw Unsupported(fmt::format(
        "{} calls CUDA's driver, which host:sm80 lacks, so cuBLAS and cuDNN cannot run there. A library of your own "
        "needs nvcc's -cudart shared",
        library));
  });
}
CUDART_ALIAS(cuInit, cuDriverGetVersion);
CUDART_ALIAS(cuInit, cuGetExportTable);
CUDART_ALIAS(cuInit, cuGetProcAddress);
CUDART_ALIAS(cuInit, cuGetProcAddress_v2);

CUDART_API Status cudaGetDriverEntryPoint(const char* function) {
  return answer([&](Runtime& /*runtime*/) {
    throw Unsupported(fmt::format("it asks for {} of CUDA's driver, which host:sm80 lacks", function));
  });
}
CUDART_ALIAS(cudaGetDriverEntryPoint, cudaGetDriverEntryPoint_ptsz);
CUDART_ALIAS(cudaGetDriverEntryPoint, cudaGetDriverEntryPointByVersion);
CUDART_ALIAS(cudaGetDriverEntryPoint, cudaGetDriverEntryPointByVersion_ptsz);

}  // namespace attnparity::cudart
