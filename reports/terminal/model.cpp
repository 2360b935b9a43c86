#include "reports/terminal/sections.hpp"

namespace attnparity {

void add_model(Page& page, const Report& report) {
  if (report.model) page.heading("Model " + report.model->name);
}

}  // namespace attnparity
