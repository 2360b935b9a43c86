#pragma once

#include <vector>

#include "framework/record/report.hpp"
#include "reports/html/markup.hpp"

// The larger parts of the HTML report. Each is empty where the report has nothing for it.
// `results` are those of the report, with the gate's objections among them.

namespace attnparity::html {

Markup failures_section(const Report& report, const std::vector<Result>& results);
Markup backends_section(const Report& report, const std::vector<Result>& results);
/// What is wrong, and a map of the kinds of case.
Markup gate_answer_section(const Report& report);
Markup gate_section(const Report& report);
Markup errors_section(const Report& report);
Markup amplification_section(const Report& report);
Markup pairs_section(const Report& report);
Markup masks_section(const Report& report);
Markup model_section(const Report& report);
Markup training_section(const TrainingRecord& training);
Markup tolerances_section(const Report& report);

}  // namespace attnparity::html
