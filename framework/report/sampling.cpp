#include "framework/report/sampling.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace attnparity {
namespace {

constexpr std::string_view remark_opening = "Only a seeded sample was judged";

}  // namespace

std::string sample_remark(Index judged, Index q_len) {
  return fmt::format("{}: {} of the {} rows of each head, with tile edges.", remark_opening, judged, q_len);
}

bool is_of_a_sample(const Result& result) {
  return std::ranges::any_of(result.remarks, [](const auto& remark) { return remark.starts_with(remark_opening); });
}

bool is_of_a_sample(const Report& report) {
  return std::ranges::any_of(report.results, [](const Result& result) { return is_of_a_sample(result); });
}

void name_sample_in_title(Report& report) {
  if (is_of_a_sample(report)) report.provenance.title += ", on a sample of the rows";
}

}  // namespace attnparity
