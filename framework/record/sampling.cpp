#include "framework/record/sampling.hpp"

#include <algorithm>

namespace attnparity::inline record {

bool is_of_a_sample(const Report& report) {
  return std::ranges::any_of(report.results, [](const Result& result) { return result.has(RemarkTag::row_sample); });
}

void name_sample_in_title(Report& report) {
  if (is_of_a_sample(report)) report.provenance.title += ", on a sample of the rows";
}

}  // namespace attnparity::inline record
