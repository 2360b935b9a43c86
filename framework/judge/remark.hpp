#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

namespace attnparity::inline judge {

enum class RemarkTag {
  other,  ///< It was saved without a tag, or with one of a later version.
  row_sample,
  rows_added,
  reading,
  blind_spots,
  unexplained,
  location,
  partial_cause,
  rival_causes,
  joint_causes,
  looser_profile,
  output_first,
  probes,
  shrunk,
  saved_case,
  later_call,
  cut_short,
  inputs,
};

/// In the order of RemarkTag.
inline constexpr auto remark_tag_names = std::to_array<std::string_view>(
    {"other", "row-sample", "rows-added", "reading", "blind-spots", "unexplained", "location", "partial-cause",
     "rival-causes", "joint-causes", "looser-profile", "output-first", "probes", "shrunk", "saved-case", "later-call",
     "cut-short", "inputs"});

/// What there is to say of a result beside its verdict. Code reads the tag and the figures; the text is for people.
struct Remark {
  RemarkTag tag = RemarkTag::other;
  std::string text;
  std::map<std::string, double> figures = {};

  bool operator==(const Remark&) const = default;
};

}  // namespace attnparity::inline judge
