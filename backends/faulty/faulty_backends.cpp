#include "backends/faulty/faulty_backends.hpp"

#include <fmt/format.h>

#include <utility>

#include "backends/backward_inputs.hpp"
#include "backends/faulty/catalogue.hpp"
#include "backends/faulty/kernel.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/call/score/program.hpp"

namespace attnparity {
namespace {

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(std::string name, FaultVariant variant) : name_(std::move(name)), variant_(std::move(variant)) {}
  std::string name() const override { return name_; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return {}; }

  Features features() const override { return {"softcap", "bias", "alibi_slopes", "sinks", additive_score_mod}; }
  std::optional<std::string> obstacle(const Problem& problem) override {
    if (problem.dtype() == DType::fp64) return "it computes in fp32, and the inputs are fp64";
    return std::nullopt;
  }

  Outputs run(const Problem& problem) override {
    faulty::Call call(with_score_mod_as_bias(problem));
    if (!variant_.backward_only) variant_.inject(call);
    return faulty::forward(call);
  }

  Gradients backward(const Problem& problem, const Outputs& forward) override {
    require_backward_inputs(problem, forward, /*needs_lse=*/true);
    faulty::Call call(with_score_mod_as_bias(problem));
    variant_.inject(call);
    // A kernel knows the base of its own LSE: only its callers are misled.
    const bool natural = std::exchange(call.steps.lse, faulty::Steps::Lse::natural) == faulty::Steps::Lse::natural;
    return faulty::backward(call, natural ? forward : faulty::forward(call), *problem.dout());
  }

 private:
  std::string name_;
  FaultVariant variant_;
};

}  // namespace

const FaultVariant& faulty::find_variant(const std::vector<Fault>& catalogue, std::string_view id) {
  const auto slash = id.find('/');
  const Fault& fault = find_named("fault", id.substr(0, slash), catalogue, &Fault::id);
  if (slash == std::string_view::npos) return fault.variants.front();
  return find_named(fault.id + " variant", id.substr(slash + 1), fault.variants, &FaultVariant::name);
}

const std::vector<Fault>& fault_catalogue() {
  static const std::vector<Fault> catalogue = [] {
    std::vector<Fault> all;
    for (const auto family :
         {faulty::mask_faults, faulty::score_faults, faulty::arithmetic_faults, faulty::memory_faults}) {
      for (Fault& fault : family()) all.push_back(std::move(fault));
    }
    faulty::add_backward_faults(all);
    return all;
  }();
  return catalogue;
}

std::unique_ptr<Backend> make_faulty_backend(std::string_view id) {
  return std::make_unique<FaultyBackend>(fmt::format("faulty:{}", id), faulty::find_variant(fault_catalogue(), id));
}

std::unique_ptr<Backend> make_faulty_backend(const FaultVariant& variant) {
  return std::make_unique<FaultyBackend>("faulty:" + variant.name, variant);
}

std::unique_ptr<Backend> make_honest_twin() {
  return std::make_unique<FaultyBackend>("honest-twin", FaultVariant{{}, {}, {}, [](faulty::Call&) {}});
}

}  // namespace attnparity
