#include "framework/base/core/file.hpp"

#include <sys/resource.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "tests/support/temporary_folder.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using testing::TemporaryFolder;

/// Makes writes past `bytes` fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

auto files_in(const TemporaryFolder& folder) { return std::distance(fs::directory_iterator(folder.path()), {}); }

TEST_CASE("a file is replaced whole, through a link, and keeps its permissions") {
  const TemporaryFolder folder;
  write_file_atomically(folder / "report", "old");
  fs::permissions(folder / "report", fs::perms::owner_all);
  fs::create_symlink("report", folder / "link");
  const std::string content = std::string(200'000, 'x') + '\0' + "end";
  write_file_atomically(folder / "link", content);
  CHECK((read_text_file(folder / "report") == content));
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(folder / "report").permissions() == fs::perms::owner_all);
  CHECK(files_in(folder) == 2);
}

TEST_CASE("a write that fails part of the way leaves the old file, and nothing else") {
  const TemporaryFolder folder;
  write_file_atomically(folder / "report", "old");
  const auto write_too_much = [&] {
    const FileSizeLimit limit(100);
    write_file_atomically(folder / "report", std::string(1000, 'x'));
  };
  CHECK_THROWS_AS(write_too_much(), InputError);
  CHECK(read_text_file(folder / "report") == "old");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("a file error names the path and the reason") {
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(read_text_file(folder / "absent"), ContainsSubstring("absent: No such file"));
  CHECK_THROWS_WITH(read_text_file(folder.path()), ContainsSubstring("Is a directory"));
  CHECK_THROWS_WITH(write_file_atomically(folder / "absent/report", ""), ContainsSubstring("report: No such file"));
  CHECK_THROWS_WITH(write_file_atomically(folder.path(), ""), ContainsSubstring("Is a directory"));
}

TEST_CASE("links lead to one target, whether or not it exists") {
  const TemporaryFolder folder;
  fs::create_directories(folder / "jobs/one");
  fs::create_directory_symlink("jobs/one", folder / "job");
  fs::create_symlink("../second", folder / "jobs/one/first");
  fs::create_symlink("file", folder / "jobs/second");
  const fs::path target = fs::canonical(folder.path()) / "jobs/file";
  CHECK(link_target(folder / "job/first") == target);
  write_file_atomically(folder / "job/first", "text");
  CHECK(read_text_file(target) == "text");
  CHECK(link_target(folder / "job/first") == target);
  CHECK(link_target("absent") == fs::canonical(".") / "absent");

  fs::create_symlink("loop", folder / "loop");
  CHECK_THROWS_WITH(write_file_atomically(folder / "loop", ""), ContainsSubstring("symbolic links"));
  fs::create_symlink("absent/file", folder / "astray");
  CHECK_THROWS_WITH(require_writable(folder / "astray"), ContainsSubstring("astray: No such file"));
}

TEST_CASE("only a file of our own may pass 256 MiB, and none the machine's memory") {
  const TemporaryFolder folder;
  const auto read = [&](std::string_view start, std::size_t bytes) {
    write_file_atomically(folder / "file", start);
    fs::resize_file(folder / "file", bytes);
    return read_text_file(folder / "file").size();
  };
  constexpr std::size_t too_long = (std::size_t{1} << 28) + 1;
  constexpr std::string_view report = "{\n  \"format\": \"attnparity.report/1\"";
  CHECK(read(report, too_long) == too_long);
  CHECK_THROWS_WITH(read("{}", too_long), ContainsSubstring("File too large"));
  CHECK_THROWS_WITH(read(report, std::size_t{1} << 42), ContainsSubstring("GB of memory"));
}

TEST_CASE("the lowest limit among a process's control groups and their ancestors counts") {
  const TemporaryFolder folder;
  const auto write = [&](const std::string& name, const std::string& content) {
    fs::create_directories((folder / name).parent_path());
    write_file_atomically(folder / name, content);
  };
  const auto limit = [&] { return cgroup_limit_bytes(folder / "membership", folder.path()); };
  write("membership", "4:cpu:/job\n3:memory:/job\n0::/user/job\n");
  write("user/job/memory.max", "max\n");
  CHECK_FALSE(limit());
  write("user/memory.max", "3000\n");
  CHECK(limit() == 3000);
  write("memory/memory.limit_in_bytes", "2000\n");
  CHECK(limit() == 2000);
}

}  // namespace
}  // namespace attnparity
