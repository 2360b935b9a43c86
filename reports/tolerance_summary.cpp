#include "reports/tolerance_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "framework/base/core/words.hpp"

namespace attnparity {

std::vector<Group<Tolerance>> tolerance_series(const Report& report) {
  return group_by(all_of(report.tolerances), [](const Tolerance& tolerance) {
    return std::tie(tolerance.case_name, tolerance.a, tolerance.b, tolerance.tensor);
  });
}

Tolerance widest(const Group<Tolerance>& series) {
  Tolerance all = *series.front();
  for (const Tolerance* layer : series) {
    if (layer->mode != all.mode) continue;
    all.atol = worse(all.atol, layer->atol);
    all.rtol = worse(all.rtol, layer->rtol);
    all.needed_atol = std::max(all.needed_atol, layer->needed_atol);
  }
  return all;
}

std::string describe_expected(const Tolerance& tolerance) {
  return tolerance.b == reference_name ? "the fp64 result, rounded to the inputs' dtype or not" : tolerance.b;
}

std::array<std::string, 2> lines_to_paste(const Tolerance& tolerance) {
  return {fmt::format("torch.testing.assert_close(actual, expected, atol={:g}, rtol={:g}{})", tolerance.atol,
                      tolerance.rtol, tolerance.b == reference_name ? ", check_dtype=False" : ""),
          fmt::format("CHECK_THAT(actual, Catch::Matchers::WithinAbs(expected, {:g} + {:g} * std::abs(expected)));",
                      tolerance.atol, tolerance.rtol)};
}

std::string describe_misses(const Tolerance& tolerance) {
  const Index judged_wrong = tolerance.faults_judged_wrong.value_or(0);
  if (judged_wrong == 0) return "";
  return fmt::format("lets through {} of the {} that the full judge fails{}", tolerance.faults_let_through.size(),
                     counted(judged_wrong, "faulty kernel"), tolerance.faults_let_through.empty() ? "." : ":");
}

}  // namespace attnparity
