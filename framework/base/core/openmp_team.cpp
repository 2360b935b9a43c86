#include "framework/base/core/openmp_team.hpp"

#include <dlfcn.h>

#include <atomic>

namespace attnparity::inline base {
namespace {

/// LLVM's library, if the process has it. GCC's lacks this name. Its threads sleep soon, and once it has started them
/// a forked child hangs. The handle is never closed.
void* llvm_openmp() {
  static std::atomic<void*> library = nullptr;
  if (library != nullptr) return library;
  const void* symbol = ::dlsym(RTLD_DEFAULT, "__kmpc_fork_call");
  if (Dl_info info; symbol != nullptr && ::dladdr(symbol, &info) != 0)
    library = ::dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return library;
}

}  // namespace

bool run_on_openmp_team(int threads, std::function<void()> work) {
  void* library = llvm_openmp();
  if (library == nullptr) return false;
  using Parallel = void(void (*)(void*), void*, unsigned, unsigned);
  static auto* const team_size = reinterpret_cast<int (*)()>(::dlsym(library, "omp_get_max_threads"));
  static auto* const in_parallel = reinterpret_cast<Parallel*>(::dlsym(library, "GOMP_parallel"));
  if (team_size == nullptr || in_parallel == nullptr || team_size() != threads) return false;
  in_parallel([](void* own) { (*static_cast<std::function<void()>*>(own))(); }, &work, threads, 0);
  return true;
}

}  // namespace attnparity::inline base
