#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdio>
#include <string>

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

/// What describe_gpu prints with an old driver whose cuInit returns `status`.
std::string with_old_driver(int status) {
  const std::string command =
      "FAKE_CUDA_INIT=" + std::to_string(status) + " LD_LIBRARY_PATH='" FAKE_DRIVER_FOLDER "' '" DESCRIBE_GPU "'";
  FILE* program = ::popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the command is our own.
  REQUIRE(program != nullptr);
  std::array<char, 1024> text{};
  const std::size_t size = std::fread(text.data(), 1, text.size(), program);
  REQUIRE(::pclose(program) == 0);
  return {text.data(), size};
}

TEST_CASE("a GPU that cannot be used is not passed over in silence") {
  const std::string said = with_old_driver(0);
  CHECK_THAT(said, StartsWith("host:sm90\nThis machine's GPU cannot be used"));
  if (CUDA_MAJOR == 0) CHECK_THAT(said, ContainsSubstring("built without CUDA"));
  if (CUDA_MAJOR == 13) {
    CHECK_THAT(said, ContainsSubstring("driver supports CUDA 12.4, and this program's runtime is CUDA 13."));
    CHECK_THAT(said, ContainsSubstring("driver 580"));
  }
  CHECK(with_old_driver(803) == said);  // The library and the kernel module do not match.
}

TEST_CASE("a driver without a device, or the toolkit's stub, is no GPU") {
  CHECK(with_old_driver(100) == "host:sm90\n");
  CHECK(with_old_driver(34) == "host:sm90\n");
}

}  // namespace
}  // namespace attnparity::testing
