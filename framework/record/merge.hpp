#pragma once

#include <string>
#include <vector>

#include "framework/record/report.hpp"

namespace attnparity::inline record {

struct NamedReport {
  std::string name;  ///< For messages: the path of its file.
  Report report;
};

/// The shards of a gate, in any order, become the report that one whole run gives; other reports are put end to end.
/// Throws InputError for a shard that is missing, repeated or of another run, and for a result that occurs twice.
Report merge_reports(std::vector<NamedReport> parts);

/// Adds what a part of a gate's run has recorded of each of its cases. Both reports must be of the gate.
void append_cases(Report& whole, const Report& part);
/// Of the notes and witnesses that several parts gave, keeps the first.
void drop_repeats_of_cases(Report& whole);

/// The last step of a gate's report, whole or merged: the largest groups of failures come first, and it gets a title.
void finish_gate_report(Report& whole, std::string version);

}  // namespace attnparity::inline record
