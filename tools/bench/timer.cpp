// bench_timer WORK THREADS REPEATS [KEY=VALUE]... prints the best wall time in seconds, and the peak memory in MB, of
// one piece of work on the scenario that the keys describe. WORK is a word of prepare(), or a backend.

#include <fmt/format.h>

#include <fstream>
#include <functional>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/block_mask.hpp"
#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tools/bench/best_seconds.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity {
namespace {

std::function<void()> prepare(const std::string& work, const Problem& problem) {
  if (work == "reference") return [&] { make_oracle(problem)->exact(); };
  if (work == "block-mask") return [&] { block_mask(problem.mask()); };
  if (work == "gradients") {
    return [problem = problem.with_dout(problem.q()), out = make_reference_backend()->run(problem).out] {
      make_oracle(problem)->gradient_budgets(budget_spec(problem, {}), out);
    };
  }
  if (work == "verdict") {
    return [&, out = make_honest_twin()->run(problem).out] {
      if (judge_outputs(*make_oracle(problem), {}, {out})[0].verdict != Verdict::pass)
        throw std::runtime_error("no pass");
    };
  }
  if (work == "scale") {  // The reference, rounded, stands in for a kernel that would take longer than the verdict.
    return [&] {
      const auto oracle = make_oracle(problem);
      const Tensor out = oracle->expectation(budget_spec(problem, {})).centre.to(problem.dtype());
      if (judge_outputs(*oracle, {}, {out})[0].verdict != Verdict::pass) throw std::runtime_error("no pass");
    };
  }
  const std::shared_ptr<Backend> backend = std::move(make_backends({work}, {.device = DeviceChoice::host})[0]);
  return [&problem, backend] { backend->run(problem); };
}

/// getrusage's figure would be at least that of the process that started this one.
Index peak_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (Index kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024 / 1000000;
  }
  throw std::runtime_error("/proc/self/status has no VmHWM");
}

}  // namespace
}  // namespace attnparity

int main(int argc, char** argv) try {
  using namespace attnparity;
  if (argc < 4) throw std::runtime_error("usage: bench_timer WORK THREADS REPEATS [KEY=VALUE]...");
  set_thread_count(std::stoi(argv[2]));
  const Problem problem = make_problem(parse_scenario("{}", {argv + 4, argv + argc}));
  const double seconds = best_seconds(prepare(argv[1], problem), std::stoi(argv[3]));
  fmt::print("{} {}\n", seconds, peak_megabytes());
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_timer: {}\n", error.what());
  return 2;
}
