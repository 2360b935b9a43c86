#pragma once

#include <string>

#include "framework/record/report.hpp"

namespace attnparity::testing {

/// A passing result with every field filled in.
inline Result sample_result(const std::string& backend, Index layer = 0) {
  const UlpDistribution ulps{.p50 = 0.25, .p99 = 1.5, .p999 = 3, .histogram = {900, 80, 20}};
  return {.case_name = "stack",
          .backend = backend,
          .device = "host:sm90",
          .profile = "fused",
          .layer = layer,
          .tensor = Role::out,
          .problem = "bf16 1x14x145x64",
          .verdict = Verdict::pass,
          .reason = "Within budget.",
          .stats = {.elements = 1000,
                    .non_finite = 2,
                    .empty_rows = 3,
                    .empty_rows_max_abs = 0.125,
                    .max_abs = 0.0078,
                    .mean_abs = 3e-4,
                    .max_rel = 24320,
                    .rel_l2 = 2.1e-3,
                    .bias = -1e-6,
                    .correctly_rounded_fraction = 0.9,
                    .max_ulp = 5120,
                    .max_row_ulp = 0.75,
                    .ulp = ulps,
                    .row_ulp = ulps,
                    .budget_used = 0.4,
                    .worst = {.index = {0, 3, 112, 17}, .got = 0.1182, .expected = 0.0871, .allowed = 0.0011}},
          .tests = {{"element", 0.4}},
          .causes = {{"extra-key", "Row 20 onward sees one key too many."}}};
}

inline Amplification sample_amplification(Index layers) {
  Amplification stack{"stack", {}, {}, {}, 4, 5.5, 0.003};
  for (const char* backend : {"flex", "flash", "math"}) stack.curves.push_back({backend, {}, 0.02, 5.502});
  for (Index layer = 0; layer < layers; ++layer) {
    const double error = 0.002 * static_cast<double>(layer + 1);
    stack.band_low.push_back(error / 1.5);
    stack.band_high.push_back(error * 1.5);
    for (Curve& curve : stack.curves) curve.rel_l2.push_back(error);
  }
  return stack;
}

/// Three honest backends through a stack, with every section that a report can have.
inline Report sample_report(Index layers) {
  Report report;
  report.provenance = {"0.1.0", "stack: bf16 1x14x145x64", "attnparity run stack", 7};
  for (Index layer = 0; layer < layers; ++layer) {
    for (const char* backend : {"flex", "flash", "math"}) report.results.push_back(sample_result(backend, layer));
    for (const char* other : {"flash", "math"}) {
      report.pairs.push_back({"stack", "flex", other, layer, Mode::isolated, {{}, 1000, 1, 0.001, 0.008, 300, 0.002}});
      report.pairs.push_back({"stack", "flex", other, layer, Mode::propagated, {{}, 1000, 400, 0.4, 0.38, 9e4, 0.03}});
    }
  }
  report.amplifications = {sample_amplification(layers)};
  report.mask_audits = {{"stack", {"causal", 10585, 0, 1, 2, 1, {{"mask_mod", "dense mask", 21025, 0, 0, {}}}}}};
  report.findings = {{"Is it rounding?", "Yes."}};
  report.notes = {"Dropout is off."};
  return report;
}

}  // namespace attnparity::testing
