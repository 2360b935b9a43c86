#include "reports/terminal/sections.hpp"

namespace attnparity {

void add_brief(Page& page, const Report& report) { add_details(page, report); }

}  // namespace attnparity
