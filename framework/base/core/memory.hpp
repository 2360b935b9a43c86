#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace attnparity::inline base {

/// The lowest memory limit on a process's control groups and their ancestors, in version 1 or 2. `membership` is its
/// /proc/PID/cgroup, and `mount` is where the groups' folders lie.
std::optional<double> cgroup_limit_bytes(const std::filesystem::path& membership, const std::filesystem::path& mount);

/// Throws InputError, with both figures, if `needed_bytes` is more than the machine has, or than this process's
/// control group or ulimit allows. `what` begins the message.
void require_memory(std::string_view what, double needed_bytes);

}  // namespace attnparity::inline base
