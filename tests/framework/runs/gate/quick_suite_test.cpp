// What `gate quick` promises about real kernels.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "backends/cuda/kernel_backends.hpp"
#include "backends/cuda/kernel_call.hpp"
#include "framework/judge/trial.hpp"
#include "framework/runs/gate/gate.hpp"
#include "reference/reference.hpp"
#include "reports/terminal.hpp"
#include "scenarios/suite.hpp"
#include "tools/wiring/backends.hpp"

// Built from the real kernel's source: see CMakeLists.txt.
namespace attnparity::kernels {
namespace mask_bound {
void run_flash(const FusedArguments& arguments);
}
namespace lost_barrier {
void run_flash(const FusedArguments& arguments);
}
namespace lost_rescale {
void run_flash(const FusedArguments& arguments);
}
}  // namespace attnparity::kernels

namespace attnparity {
namespace {

class EditedFlash final : public Backend {
 public:
  explicit EditedFlash(void (*launch)(const kernels::FusedArguments&)) : launch_(launch) {}

  std::string name() const override { return "edited-flash"; }
  std::string device() const override { return real_->device(); }
  Profile profile() const override { return real_->profile(); }
  Features features() const override { return {"softcap", "bias", "alibi_slopes", "sinks"}; }
  std::optional<std::string> obstacle(const Problem& problem) override { return real_->unsupported(problem); }
  Outputs run(const Problem& problem) override {
    const auto target = host_target(Architecture::sm90);
    KernelCall call(*target, problem);
    launch_(call.fused_arguments(/*aligned=*/false));
    return call.outputs();
  }

 private:
  void (*launch_)(const kernels::FusedArguments&);
  std::unique_ptr<Backend> real_ = make_kernel_backend("flash", {.device = DeviceChoice::host});
};

Baseline baseline_of(Backend& backend, const std::string& as, const Suite& suite, const GateOptions& options) {
  std::vector<Measurement> measurements = run_gate(suite, {&backend}, make_oracle, options).gate->measurements;
  for (Measurement& measurement : measurements) measurement.backend = as;
  Baseline baseline;
  add_measurements(baseline, measurements);
  return baseline;
}

TEST_CASE("every fault of the catalogue fails some case of the quick suite") {
  Backends uncaught = make_fault_backends();
  REQUIRE(uncaught.size() >= 23);
  Suite suite = load_suite("quick");
  std::erase_if(suite.cases, [](const GateCase& item) { return !item.is_required; });
  std::ranges::reverse(suite.cases);  // The cases for single faults first, which is faster.
  for (const GateCase& item : suite.cases) {
    const auto oracle = make_oracle(item.make_problem());
    std::erase_if(uncaught, [&](const auto& backend) {
      return std::ranges::count(run_trial(*backend, *oracle, {item.name}).results, Verdict::fail, &Result::verdict) > 0;
    });
  }
  for (const auto& backend : uncaught) FAIL_CHECK(backend->name() << " passes");
}

TEST_CASE("a one-line edit of the real flash kernel turns the gate red") {
  EditedFlash edited(
      GENERATE(kernels::mask_bound::run_flash, kernels::lost_barrier::run_flash, kernels::lost_rescale::run_flash));
  const Report report = run_gate(load_suite("quick"), {&edited}, make_oracle,
                                 {.case_patterns = {"plain/bf16/d64/*"}, .investigation = {.probed_failures = 0}});
  CHECK(overall_verdict(report) == Verdict::fail);
  CHECK(std::ranges::count(report.results, Verdict::fail, &Result::verdict) > 0);
}

TEST_CASE("a baseline accepts another order or tensor core, and refuses coarser roundings") {
  const Suite suite = load_suite("quick");
  const auto kernel = [](const char* name, DeviceChoice device = DeviceChoice::host) {
    return make_kernel_backend(name, {.device = device});
  };
  const auto flash = kernel("flash");
  GateOptions options{.case_patterns = {"plain/??16/d64/unmasked/*", "mixed/unmasked/65/*", "below-*"}};
  const auto against = [&](Backend& earlier) {
    options.standard.reset();
    options.standard = Standard{baseline_of(earlier, "flash", suite, options)};
    return run_gate(suite, {flash.get()}, make_oracle, options);
  };
  for (const auto& equal : {kernel("flex"), kernel("flash", DeviceChoice::host_sm80)}) {
    const Report report = against(*equal);
    INFO(render_terminal(report));
    CHECK(overall_verdict(report) == Verdict::pass);
    CHECK(std::ranges::count(report.gate->comparisons, Change::as_accurate, &BaselineComparison::change) > 0);
  }
  const Report report = against(*kernel("math"));
  CHECK(overall_verdict(report) == Verdict::fail);
  CHECK(std::ranges::count(report.results, Verdict::pass, &Result::verdict) == std::ssize(report.results));
  CHECK(std::ranges::count(report.gate->comparisons, Change::less_accurate, &BaselineComparison::change) > 0);
}

}  // namespace
}  // namespace attnparity
