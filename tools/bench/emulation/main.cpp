// bench_emulation [THREADS] prints, as JSON, the best wall times of our flash at 1x4x512x64 in fp16 on the fibers and
// on the PTX machine, both with an A100's arithmetic. This program's GPU is the stand-in for CUDA's runtime.

#include <fmt/format.h>

#include "backends/cuda/target.hpp"
#include "framework/base/core/parallel.hpp"
#include "scenarios/scenario.hpp"
#include "tools/bench/best_seconds.hpp"

int main(int argc, char** argv) try {
  using namespace attnparity;
  if (argc > 1) set_thread_count(std::stoi(argv[1]));
  const auto problem_of = [](const std::string& length) {
    return make_problem(
        parse_scenario("{}", {"dtype=fp16", "batch=1", "heads=4", "head_dim=64", "mask=none", "seq_len=" + length}));
  };
  const Gpu gpu = find_gpu();
  if (!gpu.target) throw std::runtime_error(gpu.unavailable);
  const auto machine = make_kernel_backend("flash", gpu.target, /*aligned=*/false);
  const auto fibers = make_kernel_backend("flash", host_target(Architecture::sm80), /*aligned=*/false);

  // The first launch of a kernel unpacks, parses and decodes it, and one query takes next to nothing more.
  const Problem tiny = problem_of("1");
  const double parse_seconds = best_seconds([&] { machine->run(tiny); }, 1);
  const Problem problem = problem_of("512");
  constexpr int repeats = 9;
  fmt::print(R"({{"fibers_seconds": {}, "machine_seconds": {}, "parse_seconds": {}, "same_bits": {}}})"
             "\n",
             best_seconds([&] { fibers->run(problem); }, repeats),
             best_seconds([&] { machine->run(problem); }, repeats), parse_seconds,
             bit_identical(fibers->run(problem).out, machine->run(problem).out));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_emulation: {}\n", error.what());
  return 2;
}
