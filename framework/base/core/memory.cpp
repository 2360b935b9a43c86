#include "framework/base/core/memory.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::inline base {
namespace {

namespace fs = std::filesystem;

struct Limit {
  double bytes;
  std::string_view source;
};

Limit tightest_limit() {
  std::vector<Limit> limits{{static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE), "this machine has"}};
  if (const auto bytes = cgroup_limit_bytes("/proc/self/cgroup", "/sys/fs/cgroup")) {
    limits.push_back({*bytes, "this container or control group allows"});
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      limits.push_back({static_cast<double>(limit.rlim_cur), "ulimit allows"});
    }
  }
  return std::ranges::min(limits, {}, &Limit::bytes);
}

}  // namespace

std::optional<double> cgroup_limit_bytes(const fs::path& membership, const fs::path& mount) {
  std::optional<double> lowest;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields = split(line, ':');  // The hierarchy, its controllers, and the group.
    if (fields.size() < 3 || (!fields[1].empty() && std::ranges::count(split(fields[1], ','), "memory") == 0)) continue;
    const bool version_2 = fields[1].empty();
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      std::ifstream file(version_2 ? mount / group / "memory.max" : mount / "memory" / group / "memory.limit_in_bytes");
      if (double bytes = 0; file >> bytes) lowest = std::min(bytes, lowest.value_or(bytes));  // "max" is no number.
      if (group.empty()) break;
    }
  }
  return lowest;
}

void require_memory(std::string_view what, double needed_bytes) {
  const Limit limit = tightest_limit();
  if (needed_bytes <= limit.bytes) return;
  throw InputError(fmt::format("{} needs about {:.1f} GB of memory; {} {:.1f} GB", what, needed_bytes / 1e9,
                               limit.source, limit.bytes / 1e9));
}

}  // namespace attnparity::inline base
