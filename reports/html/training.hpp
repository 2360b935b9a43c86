#pragma once

#include "framework/report/training.hpp"
#include "reports/html/markup.hpp"

namespace attnparity::html {

Markup training_section(const TrainingRecord& training);

}  // namespace attnparity::html
