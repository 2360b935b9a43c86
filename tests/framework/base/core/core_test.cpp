#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <csignal>
#include <latch>
#include <numbers>
#include <set>
#include <thread>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/core/words.hpp"
#include "tests/support/temporary_folder.hpp"

namespace attnparity {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using testing::TemporaryFolder;

struct UseThreads {
  explicit UseThreads(int count) { set_thread_count(count); }
  ~UseThreads() { set_thread_count(0); }
};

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

Index files_in(const TemporaryFolder& folder) { return std::distance(fs::directory_iterator(folder.path()), {}); }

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

TEST_CASE("an unknown name gets a suggestion only if one is close") {
  CHECK(unknown_name_message("backend", "falsh", {"math", "flash"}) ==
        "unknown backend 'falsh' (did you mean 'flash'?); known: math, flash");
  CHECK(unknown_name_message("backend", "cudnn", {"math", "flash"}) == "unknown backend 'cudnn'; known: math, flash");
  CHECK(unknown_name_message("key", "", {}) == "unknown key ''");
}

TEST_CASE("parallel_for runs each task once, nested or not") {
  const UseThreads threads(GENERATE(1, 2, 5));
  std::vector<std::atomic<int>> runs(900);
  parallel_for(30, [&](Index outer) { parallel_for(30, [&](Index inner) { ++runs[30 * outer + inner]; }); });
  parallel_for(0, [&](Index) { ++runs[0]; });
  CHECK(std::count(runs.begin(), runs.end(), 1) == 900);
}

TEST_CASE("parallel_for uses as many threads as it is given") {
  const UseThreads threads(3);
  std::latch all_started(3);
  std::vector<std::thread::id> ids(3);
  parallel_for(3, [&](Index task) {
    ids[task] = std::this_thread::get_id();
    all_started.arrive_and_wait();
  });
  CHECK(std::set(ids.begin(), ids.end()).size() == 3);
  CHECK_THROWS_WITH(set_thread_count(-1), ContainsSubstring("got -1"));
  CHECK(thread_count() == 3);
}

TEST_CASE("parallel_for stops after a failure, and rethrows that of the lowest index") {
  const UseThreads threads(GENERATE(1, 4));
  std::atomic<Index> started = 0;
  const auto task = [&](Index index) {
    ++started;
    if (index >= 10) throw InputError(std::to_string(index));
  };
  CHECK_THROWS_WITH(parallel_for(100'000, task), "10");
  CHECK(started <= 10 + thread_count());
}

TEST_CASE("seeds and streams give different draws, and the same ones each time") {
  std::set<std::uint64_t> draws;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Random root(seed);
    for (const Random& random : {root, root.stream("q"), root.stream("k"), root.stream("qk"), root.stream(0),
                                 root.stream(1), root.stream(0).stream(1), root.stream(1).stream(0)}) {
      for (Index counter = 0; counter < 100; ++counter) draws.insert(random.bits(counter));
    }
  }
  CHECK(draws.size() == 10 * 8 * 100);
  CHECK(Random(3).stream("q").normal(5) == Random(3).stream("q").normal(5));
}

/// The Kolmogorov-Smirnov statistic against the uniform distribution, times the root of the sample's size.
double distance_from_uniform(std::vector<double> sample) {
  std::ranges::sort(sample);
  const auto size = static_cast<double>(sample.size());
  double largest = 0;
  for (Index i = 0; i < std::ssize(sample); ++i) largest = std::max(largest, std::abs(sample[i] - (i + 0.5) / size));
  return largest * std::sqrt(size);
}

TEST_CASE("draws have their distributions") {
  constexpr double limit = 1.95;  // Exceeded by one true sample in a thousand.
  const Random random(7);
  const auto distance = [](auto draw) {
    std::vector<double> sample(50'000);
    for (Index i = 0; i < std::ssize(sample); ++i) sample[i] = draw(i);
    return distance_from_uniform(sample);
  };
  const auto normal_cdf = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  CHECK(distance([&](Index i) { return random.uniform(i); }) < limit);
  CHECK(distance([&](Index i) { return (random.below(i, 7) + random.stream(1).uniform(i)) / 7; }) < limit);
  CHECK(distance([&](Index i) { return normal_cdf(random.normal(i)); }) < limit);
  CHECK(distance([&](Index i) { return normal_cdf(1.1 * random.normal(i)); }) > limit);
}

TEST_CASE("split keeps empty parts, and drops only the spaces around each") {
  using Parts = std::vector<std::string>;
  CHECK(split("flash, flex ,a b", ',') == Parts{"flash", "flex", "a b"});
  CHECK(split("a.. ", '.') == Parts{"a", "", ""});
}

}  // namespace
}  // namespace attnparity
