#include <fmt/format.h>

#include "reports/terminal/sections.hpp"

namespace attnparity {

void add_tolerances(Page& page, const Report& report) {
  for (const Tolerance& tolerance : leading(report.tolerances, 8)) {
    page.detail(
        {fmt::format("{} against {}: atol={:g}, rtol={:g}", tolerance.a, tolerance.b, tolerance.atol, tolerance.rtol)});
  }
}

}  // namespace attnparity
