#include "framework/base/core/openmp_team.hpp"

#include <dlfcn.h>

namespace attnparity::inline base {
namespace {

template <class Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

}  // namespace

bool run_on_openmp_team(int threads, std::function<void()> work) {
  // GCC's library lacks this name. Its threads sleep soon, and once it has started them a forked child hangs.
  if (loaded<void()>("__kmpc_fork_call") == nullptr) return false;
  auto* const team_size = loaded<int()>("omp_get_max_threads");
  auto* const in_parallel = loaded<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  if (team_size == nullptr || in_parallel == nullptr || team_size() != threads) return false;
  in_parallel([](void* own) { (*static_cast<std::function<void()>*>(own))(); }, &work, threads, 0);
  return true;
}

}  // namespace attnparity::inline base
