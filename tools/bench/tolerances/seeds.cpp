// bench_tolerances SCENARIO BACKEND[,BACKEND]... ADVISED FRESH [KEY=VALUE]...
//
// Prints a line for each comparison: a, b, rtol, the least atol that holds on FRESH seeds, and the atol that each of
// ADVISED other seeds recommends. Against the reference, both fp64 and fp64 rounded to the dtype must hold.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <exception>

#include "framework/base/core/words.hpp"
#include "framework/runs/tolerance/advice.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity {
namespace {

struct Line {
  std::string names;
  double rtol = 0;
  double least_atol = 0;
  std::vector<double> advised_atols;
};

void add_seed(const Problem& problem, const std::vector<std::unique_ptr<Backend>>& backends, bool advise,
              std::vector<Line>& lines) {
  const auto oracle = make_oracle(problem);
  std::vector<Operand> sides;
  sides.reserve(backends.size());
  for (const auto& backend : backends) {
    const auto out = advise ? std::nullopt : std::optional(backend->run(problem).out);
    sides.push_back(operand_of(*backend, out, problem));
  }
  const Outputs& exact = oracle->exact();
  const Operand reference = reference_operand(exact.out, problem.dtype());
  const Operand rounded = reference_operand(exact.out.to(problem.dtype()), problem.dtype());
  const auto compared = compared_operands(sides, reference, {.without_outputs = true});
  lines.resize(compared.size());
  for (std::size_t i = 0; i < compared.size(); ++i) {
    const auto [a, b] = compared[i];
    Line& line = lines[i];
    if (advise) {
      const Closeness closeness = derive_tolerance(*oracle, a->rounding, b->rounding).value();
      line.names = a->name + " " + b->name;
      line.rtol = closeness.rtol;
      line.advised_atols.push_back(closeness.atol);
      continue;
    }
    line.least_atol = std::max(line.least_atol, needed_atol(*a, *b, line.rtol, *exact.lse).value());
    if (b != &reference) continue;
    line.least_atol = std::max(line.least_atol, needed_atol(*a, rounded, line.rtol, *exact.lse).value());
  }
}

void measure(const std::vector<std::string>& arguments) {
  const auto backends = make_backends(split(arguments.at(1), ','));
  const int advised = std::stoi(arguments.at(2));
  const int fresh = std::stoi(arguments.at(3));
  std::vector<std::string> overrides(arguments.begin() + 4, arguments.end());
  overrides.emplace_back();
  std::vector<Line> lines;
  for (int seed = 0; seed < advised + fresh; ++seed) {
    overrides.back() = fmt::format("seed={}", seed);
    add_seed(make_problem(load_scenario(arguments[0], overrides)), backends, seed < advised, lines);
  }
  for (const Line& line : lines) {
    fmt::print("{} {} {} {}\n", line.names, line.rtol, line.least_atol, fmt::join(line.advised_atols, " "));
  }
}

}  // namespace
}  // namespace attnparity

int main(int argc, char** argv) try {
  attnparity::measure({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
