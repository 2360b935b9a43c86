#pragma once

#include <algorithm>
#include <span>

#include "framework/record/report.hpp"
#include "reports/terminal/page.hpp"

namespace attnparity {

// Each of these three is a whole report, from its verdict on.

void add_brief(Page& page, const Report& report);
void add_gate_brief(Page& page, const Report& report);
void add_details(Page& page, const Report& report);

// The larger parts of the details. Each adds nothing where the report has nothing for it.

void add_gate(Page& page, const Report& report);
void add_model(Page& page, const Report& report);
void add_training(Page& page, const TrainingRecord& training);
void add_tolerances(Page& page, const Report& report);
void add_pairs(Page& page, const Report& report);
void add_amplification(Page& page, const Amplification& amplification);

/// The first `most` of `items`: every section has a limit, so that the whole has one.
template <class T>
std::span<const T> leading(const std::vector<T>& items, Index most) {
  return std::span(items).first(std::min(std::ssize(items), most));
}

}  // namespace attnparity
