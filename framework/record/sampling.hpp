#pragma once

#include "framework/record/report.hpp"

// How a report says that only a sample of the rows was judged.

namespace attnparity::inline record {

bool is_of_a_sample(const Report& report);

/// Says so in the title, which every format shows, if it is.
void name_sample_in_title(Report& report);

}  // namespace attnparity::inline record
