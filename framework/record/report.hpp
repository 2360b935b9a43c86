#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "framework/call/mask/audit.hpp"
#include "framework/judge/mismatch.hpp"
#include "framework/judge/result.hpp"
#include "framework/record/asked.hpp"
#include "framework/record/gate.hpp"
#include "framework/record/mode.hpp"
#include "framework/record/model.hpp"
#include "framework/record/tolerance.hpp"

namespace attnparity::inline record {

/// The attention outputs of two backends at one layer.
struct Pair {
  std::string case_name;
  std::string a;
  std::string b;
  Index layer = 0;
  Mode mode = Mode::isolated;
  Mismatch mismatch;
};

/// A backend's propagated error: its attention output against the all-fp64 stack's, at each layer.
struct Curve {
  std::string backend;
  std::vector<double> rel_l2;
  double logits_rel_l2 = 0;
  double loss = 0;
  /// The first layer at which rel_l2 lies above the noise band, if any.
  std::optional<Index> leaves_band_at = {};
};

/// How error grows through a stack of layers, beside what harmless rounding alone does to it.
struct Amplification {
  std::string case_name;
  std::vector<Curve> curves;
  std::vector<double> band_low;  ///< rel_l2 at each layer.
  std::vector<double> band_high;
  Index noise_stacks = 0;
  double reference_loss = 0;
  double band_loss_difference = 0;  ///< The largest |loss - reference_loss| of the noise stacks.
  bool is_between_runs = false;     ///< Its one curve is the difference of two recorded runs, with no fp64 stack.
};

struct CaseAudit {
  std::string case_name;
  MaskAudit audit;
};

/// A user's question, answered in plain words from the measurements.
struct Finding {
  std::string question;
  std::string answer;
};

struct Provenance {
  std::string version;
  std::string title;   ///< What was run: "flex-vs-sdpa: bf16 1x14x145x64, 24 layers".
  std::string replay;  ///< A command that repeats it.
  std::optional<std::uint64_t> seed = {};
};

/// Plain data: every renderer is a function of it, and it survives a trip through JSON.
struct Report {
  Provenance provenance;
  std::vector<Asked> asked;
  std::vector<Result> results;
  std::vector<Pair> pairs;
  std::vector<Tolerance> tolerances;
  std::optional<GateRecord> gate;
  std::optional<ModelRecord> model;
  std::vector<Amplification> amplifications;
  std::vector<CaseAudit> mask_audits;
  std::vector<Finding> findings;
  std::vector<std::string> notes;
};

/// What keeps the report from a pass, other than a failure, each with its reason: what was asked and is neither
/// judged nor excused, then inconclusive results. It is never empty if nothing was judged. A shard leaves the items
/// of the whole run to the merge.
std::vector<Asked> open_items(const Report& report);

/// `fail` if a result failed or crashed, two forms of a mask disagree, or the gate objects. Otherwise `inconclusive`
/// if an item is open. Otherwise `pass`.
Verdict overall_verdict(const Report& report);

/// Adds the items and notes of `part` to `report`.
void add_items_and_notes(const Report& part, Report& report);

/// Adds a note unless the report has it.
void note_once(std::string note, Report& report);

/// Of equal notes, keeps the first. Its time is nearly linear, where that of note_once() on each is not.
void drop_repeated_notes(Report& report);

}  // namespace attnparity::inline record
