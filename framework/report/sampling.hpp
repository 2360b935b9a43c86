#pragma once

#include <string>

#include "framework/report/report.hpp"

// How a report says that only a sample of the rows was judged.

namespace attnparity {

/// For each result that is of `judged` of the `q_len` rows of each head.
std::string sample_remark(Index judged, Index q_len);

/// Whether a result has that remark.
bool is_of_a_sample(const Result& result);
bool is_of_a_sample(const Report& report);

/// Says so in the title, which every format shows, if it is.
void name_sample_in_title(Report& report);

}  // namespace attnparity
