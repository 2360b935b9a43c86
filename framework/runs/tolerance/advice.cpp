#include "framework/runs/tolerance/advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace attnparity::inline runs {
namespace {

/// One tensor of a problem: its fp64 value, and an LSE that is -inf in the rows that a tolerance leaves out.
struct Target {
  Role role;
  Tensor exact;
  Tensor lse;
  std::optional<Tensor> Gradients::* gradient = nullptr;

  const Tensor& in(const Outputs& outputs) const {
    return gradient != nullptr ? (outputs.gradients.*gradient).value() : outputs.out;
  }
};

/// The output, and then the gradients if the problem has a dout.
std::vector<Target> targets_of(Oracle& oracle) {
  const Tensor& lse = oracle.exact().lse.value();
  std::vector<Target> targets{{Role::out, oracle.exact().out, lse}};
  if (!oracle.problem().dout()) return targets;
  const Shape& shape = oracle.problem().shape();
  const Tensor every_key = Tensor::zeros(DType::fp64, {shape.batch, shape.kv_heads, shape.kv_len});
  for (const auto& [which, role, tensor, input] : gradient_tensors) {
    targets.push_back(
        {role, (oracle.exact_gradients().*tensor).value(), which == Gradient::dq ? lse : every_key, tensor});
  }
  return targets;
}

/// Derives each tolerance once, however many backends round alike.
class Deriver {
 public:
  using Derived = std::vector<std::optional<Closeness>>;  ///< For each of targets_of().

  explicit Deriver(Oracle& oracle) : oracle_(oracle) {}

  Derived operator()(const Rounding& a, const Rounding& b) {
    const auto known = std::ranges::find_if(known_, [&](const Known& k) { return k.a == a && k.b == b; });
    if (known != known_.end()) return known->derived;
    Derived derived{derive_tolerance(oracle_, a, b)};
    if (oracle_.problem().dout())
      std::ranges::copy(derive_gradient_tolerances(oracle_, a, b), std::back_inserter(derived));
    known_.push_back({a, b, derived});
    return derived;
  }

 private:
  struct Known {
    Rounding a;
    Rounding b;
    Derived derived;
  };
  Oracle& oracle_;
  std::vector<Known> known_;
};

/// A tolerance, and the tensor that it takes as expected.
struct Test {
  Tolerance tolerance;
  const Target* target;
  Tensor expected;
};

Test make_test(const Operand& a, const Operand& b, const Target& target, const Closeness& closeness,
               const CaseLabel& label) {
  Test test{{.case_name = label.case_name,
             .a = a.name,
             .b = b.name,
             .layer = label.layer,
             .tensor = target.role,
             .atol = closeness.atol,
             .rtol = closeness.rtol},
            &target,
            target.exact};
  if (target.gradient != nullptr) return test;
  test.tolerance.needed_atol = needed_atol(a, b, closeness.rtol, target.lse);
  test.expected = b.out.value_or(target.exact);
  return test;
}

/// A fault counts for a tensor only if the judge fails that tensor on these inputs.
void try_faults(std::vector<Test>& tests, Oracle& oracle, const ToleranceOptions& options) {
  Index done = 0;
  for (Backend* fault : options.faults) {
    options.progress(fault->name(), done++, std::ssize(options.faults));
    const Trial trial = run_trial(*fault, oracle, {});
    if (!trial.attempt.outputs) continue;
    for (auto& [tolerance, target, expected] : tests) {
      tolerance.faults_judged_wrong = tolerance.faults_judged_wrong.value_or(0);
      const auto result = std::ranges::find(trial.results, target->role, &Result::tensor);
      if (result == trial.results.end() || result->verdict != Verdict::fail) continue;
      ++*tolerance.faults_judged_wrong;
      if (result->stats.non_finite > 0) continue;
      if (needed_atol(target->in(*trial.attempt.outputs), expected, tolerance.rtol, target->lse) > tolerance.atol)
        continue;
      tolerance.faults_let_through.push_back(fault->name());
    }
  }
}

void note_limits(Oracle& oracle, Report& report) {
  const std::vector<double> lse = stored_result(oracle.problem(), Role::lse, *oracle.exact().lse).values();
  const Index empty_rows = std::ranges::count(lse, -infinity);
  if (empty_rows > 0) {
    note_once("The tolerances leave out rows that see no key, where kernels differ by convention.", report);
  }
  if (std::ssize(lse) - empty_rows < few_rows) {
    note_once(fmt::format("The tolerances rest on fewer than {} rows, so other inputs may exceed them.", few_rows),
              report);
  }
}

}  // namespace

Operand operand_of(const Backend& backend, const std::optional<Tensor>& out, const Problem& problem) {
  return {backend.name(), {backend.profile_for(problem), out ? out->dtype() : problem.dtype()}, out};
}

Operand reference_operand(const Tensor& exact, DType input) { return {reference_name, {std::nullopt, input}, exact}; }

std::vector<std::pair<const Operand*, const Operand*>> compared_operands(const std::vector<Operand>& sides,
                                                                         const Operand& reference,
                                                                         const ToleranceOptions& options) {
  std::vector<const Operand*> kernels;
  for (const Operand& side : sides) {
    const bool is_the_reference = side.name == reference.name && sides.size() > 1;
    if (!is_the_reference && (side.out || options.without_outputs)) kernels.push_back(&side);
  }
  std::vector<std::pair<const Operand*, const Operand*>> compared;
  for (auto a = kernels.begin(); a != kernels.end(); ++a) {
    for (auto b = a + 1; b != kernels.end(); ++b) compared.emplace_back(*a, *b);
  }
  if (options.pairs_only && !compared.empty()) return compared;
  for (const Operand* kernel : kernels) compared.emplace_back(kernel, &reference);
  return compared;
}

std::optional<double> needed_atol(const Operand& a, const Operand& b, double rtol, const Tensor& exact_lse) {
  if (!a.out || !b.out) return std::nullopt;
  return needed_atol(*a.out, *b.out, rtol, exact_lse);
}

void add_tolerances(const std::vector<Operand>& sides, Oracle& oracle, const CaseLabel& label,
                    const ToleranceOptions& options, Report& report) {
  const std::vector<Target> targets = targets_of(oracle);
  const Operand reference = reference_operand(targets.front().exact, oracle.problem().dtype());
  Deriver derive(oracle);
  std::vector<Test> tests;
  for (const auto& [a, b] : compared_operands(sides, reference, options)) {
    const Deriver::Derived derived = derive(a->rounding, b->rounding);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (const auto& closeness = derived[i]) {
        tests.push_back(make_test(*a, *b, targets[i], *closeness, label));
        continue;
      }
      note_once(fmt::format("No tolerance is given where {}.", without_tolerance), report);
    }
  }
  if (tests.empty()) return;
  const bool first_of_case = std::ranges::count(report.tolerances, label.case_name, &Tolerance::case_name) == 0;
  if (first_of_case && !options.faults.empty()) {
    try_faults(tests, oracle, options);
    if (!tests.front().tolerance.faults_judged_wrong)
      note_once("No faulty kernel takes this call, so none was tried.", report);
  }
  for (Test& test : tests) report.tolerances.push_back(std::move(test.tolerance));
  note_limits(oracle, report);
}

}  // namespace attnparity::inline runs
