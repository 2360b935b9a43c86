// bench_timer WORK THREADS REPEATS [KEY=VALUE]... prints the best wall time, in seconds, of one piece of work on the
// scenario that the keys describe. WORK is `reference`, `budget`, `verdict`, or a backend's name.

#include <fmt/format.h>

#include <chrono>
#include <functional>

#include "framework/core/parallel.hpp"
#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity {
namespace {

std::function<void()> prepare(const std::string& work, const Problem& problem) {
  if (work == "reference") return [&] { make_oracle(problem)->exact(); };
  if (work == "budget") return [&] { make_oracle(problem)->expectation(budget_spec(problem, {})); };
  const std::shared_ptr<Backend> backend = std::move(make_backends({work == "verdict" ? "flash" : work})[0]);
  if (work != "verdict") return [&, backend] { backend->run(problem); };
  return [&, profile = backend->profile(), out = backend->run(problem).out] {
    if (judge(*make_oracle(problem), profile, {out})[0].verdict != Verdict::pass) throw std::runtime_error("no pass");
  };
}

double best_seconds(const std::function<void()>& work, int repeats) {
  double best = infinity;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace
}  // namespace attnparity

int main(int argc, char** argv) try {
  using namespace attnparity;
  if (argc < 4) throw std::runtime_error("usage: bench_timer WORK THREADS REPEATS [KEY=VALUE]...");
  set_thread_count(std::stoi(argv[2]));
  const Problem problem = make_problem(parse_scenario("{}", {argv + 4, argv + argc}));
  fmt::print("{}\n", best_seconds(prepare(argv[1], problem), std::stoi(argv[3])));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_timer: {}\n", error.what());
  return 2;
}
