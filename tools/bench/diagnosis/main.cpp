// Diagnoses every variant of the catalogue, or those whose name begins with the argument, and prints a line for each
// case that the judge fails: variant, case, CPU seconds of the check and of the diagnosis, and the causes; then the
// same with probes and shrinking, the rows and keys of the small case, and what was said.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/explain/investigate.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

using Settings = std::vector<std::string>;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::string ids_of(const Result& result) {
  std::vector<std::string> ids(result.causes.size());
  std::ranges::transform(result.causes, ids.begin(), &Cause::id);
  return fmt::format("{}", fmt::join(ids, ","));
}

/// Prints the rest of the line.
void measure_with_probes(Backend& backend, Oracle& oracle) {
  Trial trial = run_trial(backend, oracle, {});
  const auto print = [start = cpu_seconds()](const SmallCase& small, const Result& result) {
    std::vector<std::string> said;
    said.reserve(result.remarks.size() + result.causes.size());
    for (const Remark& remark : result.remarks) said.push_back(remark.text);
    for (const Cause& cause : result.causes) said.push_back(cause.text);
    const Shape& shape = small.problem.shape();
    fmt::print("{:.6f}\t{}\t{}\t{}\t{}: {}\n", cpu_seconds() - start, ids_of(result), element_count(shape.lse_dims()),
               shape.kv_len, result.tensor, fmt::join(said, " "));
  };
  investigate(backend, oracle, make_oracle, trial, {.on_small_case = print});
}

void measure(const std::string& variant, const Settings& settings) {
  const Problem problem = make_problem(parse_scenario("{}", settings));
  const auto backend = make_faulty_backend(variant);
  if (backend->unsupported(problem)) return;
  const Outputs outputs = attempt(*backend, problem).outputs.value();
  const double start = cpu_seconds();
  const auto oracle = make_oracle(problem);
  std::vector<Result> results = judge_outputs(*oracle, backend->profile(), outputs);
  const double checked = cpu_seconds();
  diagnose(*oracle, make_oracle, backend->profile(), outputs, results);
  const double diagnosed = cpu_seconds();
  const auto failed = std::ranges::find(results, Verdict::fail, &Result::verdict);
  if (failed == results.end()) return;
  fmt::print("{}\t{}\t{:.6f}\t{:.6f}\t{}\t", variant, fmt::join(settings, " "), checked - start, diagnosed - checked,
             ids_of(*failed));
  measure_with_probes(*backend, *oracle);
}

/// Each case that exposes the variant, as it is and with other seeds, types and sizes where it leaves those open.
void measure_variant(const std::string& name, const FaultVariant& variant) {
  const std::vector<Settings> variations{
      {}, {"seed=1", "dtype=fp16", "head_dim=32"}, {"seed=2", "dtype=fp32"}, {"seed=3", "batch=2", "head_dim=128"}};
  for (const Settings& exposing : variant.shows_on) {
    for (Settings settings : variations) {
      settings.insert(settings.end(), exposing.begin(), exposing.end());
      measure(name, settings);
    }
  }
}

}  // namespace
}  // namespace attnparity

int main(int argc, char** argv) {
  attnparity::set_thread_count(1);
  for (const auto& fault : attnparity::fault_catalogue()) {
    for (const auto& variant : fault.variants) {
      const std::string name = fault.id + "/" + variant.name;
      if (argc < 2 || name.starts_with(argv[1])) attnparity::measure_variant(name, variant);
    }
  }
}
