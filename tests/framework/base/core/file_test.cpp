#include "framework/base/core/file.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/temporary_folder.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using testing::TemporaryFolder;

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

}  // namespace
}  // namespace attnparity
