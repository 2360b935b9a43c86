
#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <latch>
#include <numbers>
#include <set>
#include <thread>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;

struct UseThreads {
  explicit UseThreads(int count) { set_thread_count(count); }
  ~UseThreads() { set_thread_count(0); }
};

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

TEST_CASE("seeds and streams give different draws, and the same ones in every build") {
  std::set<std::uint64_t> draws;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Random root(seed);
    for (const Random& random : {root, root.stream("q"), root.stream("k"), root.stream("qk"), root.stream(0),
                                 root.stream(1), root.stream(0).stream(1), root.stream(1).stream(0)}) {
      for (Index counter = 0; counter < 100; ++counter) draws.insert(random.bits(counter));
    }
  }
  CHECK(draws.size() == 10 * 8 * 100);
  CHECK(Random(3).stream("q").bits(5) == 0x6E42F1E6BD48C1E8);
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

TEST_CASE("text is a number only if all of it is one that fits") {
  CHECK(to_number<int>("-12") == -12);
  CHECK(to_number<double>("2.5e-1") == 0.25);
  for (const char* text : {"", "12 ", "1.5", "4294967296"}) CHECK_FALSE(to_number<int>(text));
  CHECK_FALSE(to_number<double>("1e999"));
}

}  // namespace
}  // namespace attnparity
