#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/record/outcome.hpp"
#include "framework/record/report.hpp"
#include "reports/groups.hpp"

// What every format for people says about a Report, before it is laid out.

namespace attnparity {

/// The larger of two errors; NaN is larger than any.
double worse(double a, double b);

/// At most `most` of the positions 0 to `count` - 1, from the first to the last.
std::vector<Index> evenly_spaced(Index count, Index most);

/// Whether its results compare training runs with one another, and nothing with fp64.
inline bool is_of_training(const Report& report) { return report.model && report.model->training; }

Group<Result> results_with(const Report& report, Verdict verdict);
Group<Result> results_of(const Report& report, Role role);
std::vector<Group<Result>> failures_by_backend(const std::vector<Result>& results);
/// Whether `backend` stands for the one output of a saved call, which has no name but its tensor's.
inline bool is_unnamed(const std::string& backend) { return backend == "out"; }
/// Each once, in order.
std::vector<std::string> backends_of(const Group<Result>& results);

/// "144 results: 140 passed, 4 failed, 0 inconclusive, 0 unsupported".
std::string verdict_counts(const Report& report);
/// "Worst element [0,3,412,17]: got 0.1182, expected 0.0871 +/- 0.0011".
std::string describe_worst(const WorstElement& worst);
/// "out[0,3,412,17] is 0.1182, expected 0.0871 +/- 0.0011".
std::string describe_element(const TensorId& tensor, const WorstElement& worst);
Index count_cases(const Group<Result>& results);

/// "window-edge out", or "stack layer 3 out".
std::string place_of(const Result& result);

/// "layer 3", with its module in a model, and then `after`, or nothing if the result's case has no other layer.
std::string layer_label(const Result& result, const Report& report, std::string_view after);
/// The same for many results, with one pass over the report.
std::function<std::string(const Result&, std::string_view after)> layer_labels(const Report& report);
inline bool tells_where(RemarkTag tag) { return tag == RemarkTag::location || tag == RemarkTag::later_call; }
/// The texts of the remarks to `keep`, as one paragraph.
std::string remarks_of(const Result& result, const std::function<bool(RemarkTag)>& keep);
/// A sentence each: the problem, the causes, the remarks and the worst element.
std::vector<std::string> evidence_of(const Result& result);
/// The result's own command, or else the whole run's; empty if there is neither, or if that one is long.
std::string replay_of(const Result& result, const Report& report);
/// Whether the whole run's command is given only once. It may name thousands of files, each of which has results.
bool has_long_replay(const Report& report);

/// Those whose forms disagree come first.
Group<CaseAudit> audits_by_urgency(const Report& report);

}  // namespace attnparity
