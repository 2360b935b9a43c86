#include "framework/runs/tolerance/finding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "framework/base/core/words.hpp"

namespace attnparity::inline runs {
namespace {

/// The tolerances of the same comparison as `like`, in one mode, by layer.
std::vector<Tolerance> series(const Report& report, const Tolerance& like, Mode mode) {
  std::vector<Tolerance> found;
  std::ranges::copy_if(report.tolerances, std::back_inserter(found), [&](const Tolerance& t) {
    return t.case_name == like.case_name && t.a == like.a && t.b == like.b && t.tensor == like.tensor && t.mode == mode;
  });
  return found;
}

/// "dq atol=0.02, rtol=0.012", for each gradient of the same comparison as `like`, at any layer.
std::vector<std::string> gradient_parts(const Report& report, Tolerance like) {
  std::vector<std::string> parts;
  for (const GradientTensor& gradient : gradient_tensors) {
    like.tensor = gradient.role;
    const std::vector<Tolerance> layers = series(report, like, Mode::isolated);
    if (layers.empty()) continue;
    parts.push_back(fmt::format("{} atol={:g}, rtol={:g}", like.tensor,
                                std::ranges::max(layers, {}, &Tolerance::atol).atol,
                                std::ranges::max(layers, {}, &Tolerance::rtol).rtol));
  }
  return parts;
}

std::string what_faults_show(const Tolerance& tolerance) {
  if (!tolerance.faults_judged_wrong)
    return "It is weaker than the full judge: `attnparity tolerance` lists its misses.";
  if (*tolerance.faults_judged_wrong == 0) return "No known fault shows on these inputs, even to the full judge.";
  return fmt::format("It lets through {} of the {} that the full judge fails on these inputs.",
                     tolerance.faults_let_through.size(), counted(*tolerance.faults_judged_wrong, "faulty kernel"));
}

}  // namespace

Finding tolerance_finding(const Report& report) {
  const Tolerance& first = report.tolerances.front();
  const std::vector<Tolerance> isolated = series(report, first, Mode::isolated);
  const std::vector<Tolerance> propagated = series(report, first, Mode::propagated);
  std::vector<std::string> sentences{
      fmt::format("For one attention call of {} against {} on the same inputs: atol={:g}, rtol={:g}{}.", first.a,
                  first.b == reference_name ? "fp64" : first.b, std::ranges::max(isolated, {}, &Tolerance::atol).atol,
                  std::ranges::max(isolated, {}, &Tolerance::rtol).rtol, isolated.size() > 1 ? ", at any layer" : "")};
  if (!std::ranges::all_of(isolated, is_met)) {
    sentences.emplace_back("These outputs do not meet it, and a wider one would hide that.");
  }
  if (propagated.size() > 1) {
    sentences.push_back(fmt::format("Where each feeds its own next layer, atol grows to {:g} by layer {}.",
                                    propagated.back().atol, propagated.back().layer));
  }
  sentences.push_back(what_faults_show(first));
  if (const std::vector<std::string> parts = gradient_parts(report, first); !parts.empty()) {
    sentences.push_back(fmt::format("For the gradients: {}.", fmt::join(parts, "; ")));
  }
  return {"What tolerance should a unit test use?", fmt::format("{}", fmt::join(sentences, " "))};
}

}  // namespace attnparity::inline runs
