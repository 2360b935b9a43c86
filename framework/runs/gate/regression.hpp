#pragma once

#include <string>
#include <vector>

#include "framework/judge/trial.hpp"
#include "framework/runs/gate/baseline.hpp"
#include "framework/runs/gate/suite.hpp"

// A run against a baseline. Each function adds comparisons to the record, and an objection for each loss.

namespace attnparity::inline runs {

/// One result that passed. `growth` is its reordering_growth().
void compare_result(const Baseline& baseline, const Measurement& now, double growth, GateRecord& gate);

/// The entries of one backend and case whose tensor the trial could not give.
void compare_trial(const Baseline& baseline, const Trial& trial, GateRecord& gate);

/// The entries of one case whose backend is among `gone`.
void compare_gone_backends(const Baseline& baseline, const std::string& case_name, const std::vector<std::string>& gone,
                           GateRecord& gate);

/// The entries of these backends whose case the suite does not have.
void compare_suite(const Baseline& baseline, const Suite& suite, const std::vector<std::string>& backends,
                   GateRecord& gate);

}  // namespace attnparity::inline runs
