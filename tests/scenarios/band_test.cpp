#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <map>

#include "backends/cuda/kernel_backends.hpp"
#include "reference/reference.hpp"
#include "tests/support/simple_backend.hpp"
#include "tools/wiring/run.hpp"

namespace attnparity {
namespace {

std::vector<std::string> drawn_overrides(Index seed) {
  static const std::map<std::string, std::vector<std::string>> choices{
      {"dtype", {"bf16", "fp16", "fp32"}},
      {"seq_len", {"2", "5", "17", "40", "70"}},
      {"heads", {"1", "2", "4"}},
      {"head_dim", {"8", "16", "32"}},
      {"layers", {"2", "4", "8", "24"}},
      {"mask", {"none", "causal", "sliding-window", "mixed-modality"}},
      {"scale", {"null", "null", "null", "1"}}};
  std::vector<std::string> overrides{fmt::format("seed={}", seed)};
  for (const auto& [key, values] : choices) {
    overrides.push_back(key + "=" + values[Random(seed).stream(key).below(0, std::ssize(values))]);
  }
  return overrides;
}

struct Tally {
  Index stacks = 0;
  Index above_band = 0;
};

TEST_CASE("how often curves leave the noise band", "[.band]") {
  std::map<std::string, Tally> tallies;
  const auto flash = make_kernel_backend("flash");
  const auto flex = make_kernel_backend("flex");
  const auto math = make_kernel_backend("math");
  const auto eager = make_kernel_backend("eager");
  for (Index seed = 0; seed < 300; ++seed) {
    testing::SimpleBackend wrong("scale 2% off");
    wrong.scale_factor = 1.02;
    const Report report = run_scenario(load_scenario("flex-vs-sdpa", drawn_overrides(seed)),
                                       {flash.get(), flex.get(), math.get(), eager.get(), &wrong}, make_oracle);
    for (const Curve& curve : report.amplifications.at(0).curves) {
      ++tallies[curve.backend].stacks;
      if (curve.leaves_band_at) ++tallies[curve.backend].above_band;
    }
  }
  for (const auto& [backend, tally] : tallies) {
    fmt::print("{}: above the band in {} of {} stacks\n", backend, tally.above_band, tally.stacks);
  }
  // At the nominal rate, 3 or more in 300 stacks would happen in 1 sweep of 280.
  for (const char* honest : {"flash", "flex", "math"}) CHECK(tallies.at(honest).above_band < 3);
  CHECK(2 * tallies.at("scale 2% off").above_band > tallies.at("scale 2% off").stacks);
}

}  // namespace
}  // namespace attnparity
