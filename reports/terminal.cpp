#include "reports/terminal.hpp"

#include "reports/terminal/sections.hpp"

namespace attnparity {

Span badge(Verdict verdict) {
  if (verdict == Verdict::pass) return {"PASS  ", Tone::good};
  if (verdict == Verdict::inconclusive) return {"INCONCLUSIVE  ", Tone::doubtful};
  return {verdict == Verdict::crashed ? "CRASHED  " : "FAIL  ", Tone::bad};
}

std::string render_terminal(const Report& report, Colour colour) {
  Page page(colour);
  (report.gate ? add_gate_brief : add_brief)(page, report);
  return page.text();
}

std::string render_details(const Report& report, Colour colour) {
  Page page(colour);
  add_details(page, report);
  return page.text();
}

}  // namespace attnparity
