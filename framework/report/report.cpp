#include "framework/report/report.hpp"

#include <algorithm>

namespace attnparity {

Verdict overall_verdict(const Report& report) {
  const auto any = [&](Verdict verdict) { return std::ranges::count(report.results, verdict, &Result::verdict) > 0; };
  const bool masks_agree = std::ranges::all_of(report.mask_audits, &MaskAudit::agrees, &CaseAudit::audit);
  const bool gate_objects = report.gate && !report.gate->objections.empty();
  if (any(Verdict::fail) || any(Verdict::crashed) || !masks_agree || gate_objects) return Verdict::fail;
  return any(Verdict::inconclusive) || !any(Verdict::pass) ? Verdict::inconclusive : Verdict::pass;
}

}  // namespace attnparity
