#include "framework/base/core/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::inline base {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_text_bytes = std::size_t{1} << 28;
constexpr std::size_t max_links = 40;  // As in Linux.

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void fail(std::string_view verb, const fs::path& path, int error) {
  throw InputError(fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(error)));
}

/// So that Ctrl-C is seen in between.
constexpr std::size_t most_bytes_at_once = std::size_t{1} << 24;

bool write_all(int descriptor, std::string_view content) {
  if (descriptor < 0) return false;
  while (!content.empty()) {
    throw_if_interrupted();
    const auto written = ::write(descriptor, content.data(), std::min(content.size(), most_bytes_at_once));
    if (written >= 0) {
      content.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Whoever shares the descriptor may have made it non-blocking.
      pollfd request{.fd = descriptor, .events = POLLOUT, .revents = 0};
      ::poll(&request, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void require_room(const fs::path& path, std::string_view start, std::size_t bytes) {
  if (bytes <= max_text_bytes) return;
  if (!begins_with_our_format(start)) fail("read", path, EFBIG);
  require_memory("reading " + path.string(), 3.0 * static_cast<double>(bytes));  // The text, and its parsed form.
}

/// `path`, then what each symbolic link leads to. Each is absolute, with no link among its folders.
std::vector<fs::path> link_chain(const fs::path& path) {
  std::vector<fs::path> chain;
  for (fs::path next = fs::absolute(path.empty() ? "." : path); chain.size() <= max_links;) {
    std::error_code error;
    const fs::path folder = fs::canonical(next.parent_path(), error);
    chain.push_back(error ? next : folder / next.filename());
    const fs::path target = fs::read_symlink(chain.back(), error);
    if (error) return chain;
    next = folder / target;
  }
  fail("follow", path, ELOOP);
}

struct ProcessDescriptor {
  bool is_own;
  int number;
};

/// The first /proc/PID/fd/N, or /proc/PID/task/TID/fd/N, that `path` leads through. /dev/fd is a link to that folder.
std::optional<ProcessDescriptor> descriptor_in_proc(const fs::path& path) {
  for (const fs::path& step : link_chain(path)) {
    const std::vector<std::string> parts(step.begin(), step.end());
    if (parts.size() < 5 || parts[1] != "proc" || parts[parts.size() - 2] != "fd") continue;
    const std::optional<int> number = to_number<int>(parts.back());
    if (!number) continue;
    std::error_code ignored;  // Not getpid(): /proc may number the processes of another namespace.
    return ProcessDescriptor{fs::read_symlink("/proc/self", ignored) == parts[2], *number};
  }
  return std::nullopt;
}

/// Permissions do not tell the whole story, least of all for root, so this makes a file and removes it.
bool can_create_in(const fs::path& folder) {
  std::string name = folder / ".attnparity-XXXXXX";
  const int descriptor = ::mkstemp(name.data());
  if (descriptor < 0) return false;
  ::close(descriptor);
  ::unlink(name.c_str());
  return true;
}

/// Opening a descriptor's file again would give it an offset of its own, and others' text would then overwrite ours.
void append(const fs::path& path, std::string_view content) {
  if (const std::optional<int> own = own_descriptor(path)) {
    if (!write_all(*own, content)) fail("write", path, errno);
  } else if (const Descriptor stream(path, O_WRONLY | O_APPEND); !write_all(stream.get(), content)) {
    fail("write", path, errno);
  }
}

}  // namespace

bool begins_with_our_format(std::string_view json) {
  return json.substr(0, 64).find("\"attnparity.") != std::string_view::npos;
}

std::string read_text_file(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail("read", path, errno);
  std::string content;
  std::array<char, 65536> chunk{};
  // A pipe gives no size, so it is checked again each time that it has grown by the limit.
  for (std::size_t checked_bytes = 0; const auto count = ::read(file.get(), chunk.data(), chunk.size());) {
    if (count < 0 && errno != EINTR) fail("read", path, errno);
    if (count > 0) content.append(chunk.data(), count);
    const std::size_t known_bytes = std::max<std::size_t>(content.size(), status.st_size);
    if (content.empty() || known_bytes <= checked_bytes + max_text_bytes) continue;
    require_room(path, content, known_bytes);
    checked_bytes = known_bytes;
    content.reserve(known_bytes);
  }
  return content;
}

fs::path link_target(const fs::path& path) { return link_chain(path).back(); }

std::optional<int> own_descriptor(const fs::path& path) {
  if (const auto named = descriptor_in_proc(path); named && named->is_own) return named->number;
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream{};
    if (::fstat(number, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino) return number;
  }
  return std::nullopt;
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || descriptor_in_proc(path) || own_descriptor(path);
}

void require_writable(const fs::path& path) {
  if (path.empty()) throw InputError("the path of a file to write must not be empty");
  if (const std::optional<int> own = own_descriptor(path)) {
    const int flags = ::fcntl(*own, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) fail("write", path, EBADF);
    return;
  }
  if (std::error_code ignored; fs::is_directory(path, ignored)) fail("write", path, EISDIR);
  const bool stream = is_stream(path);
  if (::access(path.c_str(), W_OK) != 0 && (stream || errno != ENOENT)) fail("write", path, errno);
  // A file is replaced by a new one in its own folder.
  if (!stream && !can_create_in(link_target(path).parent_path())) fail("write", path, errno);
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  if (is_stream(path)) return append(path, content);
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && S_ISDIR(existing.st_mode)) fail("write", path, EISDIR);
  static std::atomic<int> serial{0};
  const fs::path target = link_target(path);
  const fs::path partial = target.parent_path() / fmt::format(".attnparity-{}-{}.partial", ::getpid(), serial++);
  const Descriptor file(partial, O_WRONLY | O_CREAT | O_TRUNC);
  try {
    if (!write_all(file.get(), content) || (exists && ::fchmod(file.get(), existing.st_mode) != 0) ||
        ::fsync(file.get()) != 0 || ::rename(partial.c_str(), target.c_str()) != 0) {
      fail("write", path, errno);
    }
  } catch (...) {
    ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace attnparity::inline base
