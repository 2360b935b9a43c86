#include "framework/core/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "framework/core/error.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_text_bytes = std::size_t{1} << 28;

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

bool write_all(const Descriptor& file, std::string_view content) {
  if (file.get() < 0) return false;
  while (!content.empty()) {
    const auto written = ::write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(written);
  }
  return true;
}

}  // namespace

std::string read_text_file(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  if (file.get() < 0) fail("read", path, errno);
  std::string content;
  std::array<char, 65536> chunk{};
  while (const auto count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) fail("read", path, errno);
    if (count > 0) content.append(chunk.data(), count);
    if (content.size() > max_text_bytes) fail("read", path, EFBIG);
  }
  return content;
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    const Descriptor stream(path, O_WRONLY);
    if (!write_all(stream, content)) fail("write", path, errno);
    return;
  }
  static std::atomic<int> serial{0};
  const fs::path target = exists ? fs::canonical(path) : path;  // Write through a symbolic link, not over it.
  const fs::path partial = target.parent_path() / fmt::format(".attnparity-{}-{}.partial", ::getpid(), serial++);
  const Descriptor file(partial, O_WRONLY | O_CREAT | O_TRUNC);
  if (write_all(file, content) && (!exists || ::fchmod(file.get(), existing.st_mode) == 0) &&
      ::fsync(file.get()) == 0 && ::rename(partial.c_str(), target.c_str()) == 0) {
    return;
  }
  const int error = errno;
  ::unlink(partial.c_str());
  fail("write", path, error);
}

}  // namespace attnparity
