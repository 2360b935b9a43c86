#pragma once

#include "framework/report/training.hpp"
#include "reports/terminal/page.hpp"

namespace attnparity {

void add_training(Page& page, const TrainingRecord& training);

}  // namespace attnparity
