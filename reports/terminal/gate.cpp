#include "reports/terminal/sections.hpp"

namespace attnparity {

void add_gate(Page& page, const Report& report) {
  if (report.gate) page.heading("Suite " + report.gate->suite);
}

}  // namespace attnparity
