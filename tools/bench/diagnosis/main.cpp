// Diagnoses every variant of the catalogue, or those whose name begins with the argument, and prints a line for each
// case that the judge fails: variant, case, CPU seconds of the check, the sites and the causes, and the causes; then
// the same with probes and shrinking, the rows and keys of the small case, and what was said. With --pairs, it
// diagnoses two faults at once, and prints both variants, the CPU seconds of the check and of the diagnosis, and the
// causes.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/core/random.hpp"
#include "framework/explain/diagnosis/diagnosis.hpp"
#include "framework/explain/investigate.hpp"
#include "framework/explain/sites/sites.hpp"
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
  const Profile profile = backend->profile();
  diagnose(*oracle, make_oracle, profile, outputs, results, {.rounding_sites = false});
  const double diagnosed = cpu_seconds();
  name_rounding_sites({*oracle, make_oracle, profile, outputs, {}}, results);
  const double sites_seconds = cpu_seconds() - diagnosed;
  const auto failed = std::ranges::find(results, Verdict::fail, &Result::verdict);
  if (failed == results.end()) return;
  fmt::print("{}\t{}\t{:.6f}\t{:.6f}\t{:.6f}\t{}\t", variant, fmt::join(settings, " "), checked - start, sites_seconds,
             diagnosed - checked, ids_of(*failed));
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

/// In the L2 norm. It is infinite where only one is finite.
double relative_distance(const Tensor& a, const Tensor& b) {
  const std::vector<double> x = a.values();
  const std::vector<double> y = b.values();
  double difference = 0;
  double size = std::numeric_limits<double>::min();
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (std::isfinite(x[i]) != std::isfinite(y[i])) return infinity;
    if (!std::isfinite(x[i])) continue;
    difference += (x[i] - y[i]) * (x[i] - y[i]);
    size += y[i] * y[i];
  }
  return std::sqrt(difference / size);
}

/// On a case with the settings that expose each. Returns whether both faults show there: each fails alone, and beside
/// the other changes the output by more than two honest kernels differ, which is under two units of roundoff.
bool measure_pair(const FaultVariant& first, const FaultVariant& second) {
  Settings settings = first.shows_on[0];
  settings.insert(settings.end(), second.shows_on[0].begin(), second.shows_on[0].end());
  const Problem problem = make_problem(parse_scenario("{}", settings));
  const auto both = [&](faulty::Call& call) {
    first.inject(call);
    second.inject(call);
  };
  const Outputs outputs = make_faulty_backend(FaultVariant{"pair", {}, {}, both})->run(problem);
  const double start = cpu_seconds();
  const auto oracle = make_oracle(problem);
  std::vector<Result> results = judge_outputs(*oracle, {}, {outputs.out});
  const double checked = cpu_seconds();
  for (const FaultVariant* variant : {&first, &second}) {
    const Tensor alone = make_faulty_backend(*variant)->run(problem).out;
    if (judge_outputs(*oracle, {}, {alone})[0].verdict != Verdict::fail) return false;
    if (relative_distance(outputs.out, alone) < 2 * float_format(problem.dtype()).unit_roundoff()) return false;
  }
  const double resumed = cpu_seconds();
  diagnose(*oracle, make_oracle, {}, {outputs.out}, results);
  fmt::print("{}\t{}\t{:.6f}\t{:.6f}\t{}\n", first.name, second.name, checked - start, cpu_seconds() - resumed,
             ids_of(results[0]));
  return true;
}

/// Each two forward faults, in the first of a few random draws of their variants in which both show.
void measure_pairs() {
  const std::vector<Fault>& faults = fault_catalogue();
  Index draws = 0;
  const auto draw = [&](const Fault& fault) {
    FaultVariant variant = fault.variants[Random(0).below(draws++, std::ssize(fault.variants))];
    variant.name = fault.id + "/" + variant.name;
    return variant;
  };
  for (auto one = faults.begin(); one != faults.end(); ++one) {
    for (auto other = one + 1; other != faults.end(); ++other) {
      for (int attempt = 0; attempt < 3; ++attempt) {
        const FaultVariant first = draw(*one);
        const FaultVariant second = draw(*other);
        try {
          if (!first.backward_only && !second.backward_only && measure_pair(first, second)) break;
        } catch (const InputError&) {  // The settings of the two contradict each other.
          continue;
        }
      }
    }
  }
}

}  // namespace
}  // namespace attnparity

int main(int argc, char** argv) {
  attnparity::set_thread_count(1);
  if (argc == 2 && std::string_view(argv[1]) == "--pairs") {
    attnparity::measure_pairs();
    return 0;
  }
  for (const auto& fault : attnparity::fault_catalogue()) {
    for (const auto& variant : fault.variants) {
      const std::string name = fault.id + "/" + variant.name;
      if (argc < 2 || name.starts_with(argv[1])) attnparity::measure_variant(name, variant);
    }
  }
}
