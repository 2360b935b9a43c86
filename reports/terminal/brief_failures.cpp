#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/words.hpp"
#include "framework/call/problem/wording.hpp"
#include "reports/headline.hpp"
#include "reports/result_summary.hpp"
#include "reports/terminal.hpp"
#include "reports/terminal/brief.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_others = 3;
constexpr std::size_t probe_chars = 180;  ///< Two lines.

/// The labelled lines of a failure that remarks go to.
enum class Part { cause, where, probes, smallest, note };

Part part_for(RemarkTag tag) {
  if (tells_where(tag)) return Part::where;
  switch (tag) {
    case RemarkTag::looser_profile:
    case RemarkTag::output_first:
    case RemarkTag::unexplained:
    case RemarkTag::partial_cause:
    case RemarkTag::rival_causes:
    case RemarkTag::joint_causes:
      return Part::cause;
    case RemarkTag::probes:
      return Part::probes;
    case RemarkTag::shrunk:
    case RemarkTag::saved_case:
      return Part::smallest;
    default:
      return Part::note;
  }
}

std::string remarks_in(const Result& result, Part part) {
  // A saved case is named by its command.
  return remarks_of(result, [&](RemarkTag tag) {
    return part_for(tag) == part && (tag != RemarkTag::saved_case || result.replay.empty());
  });
}

/// Each probe says what it found, and then gives long readings.
std::string starts_of_probes(const Result& result) {
  std::string text;
  for (const Remark& remark : result.remarks) {
    if (part_for(remark.tag) != Part::probes) continue;
    std::string start;
    for (const std::string& next : sentences_in(remark.text)) {
      if (!start.empty() && start.size() + next.size() > probe_chars) break;
      append_sentence(start, next);
    }
    append_sentence(text, start);
  }
  return text;
}

void add_causes(Page& page, const Result& result, const Room& room) {
  for (const Cause& cause : leading(result.causes, room.items)) page.labelled("Cause", {cause.text}, room.lines);
  add_count_of_rest(page, std::ssize(result.causes) - room.items, "cause");
  page.labelled(result.causes.empty() ? "Cause" : "", {remarks_in(result, Part::cause)}, room.lines);
}

/// What the title does not say of the place. A failure that no fault explains has its rows in a remark, and one in a
/// model its module.
std::string place_on_screen(const Result& result, const Report& report) {
  if (is_of_a_run(result)) return is_of_training(report) ? fmt::format("In {}.", result.case_name) : "";
  const auto in_other_case = [&](const Result& other) { return other.case_name != result.case_name; };
  std::string place = result.tensor.name();
  if (!layer_label(result, report, "").empty()) place += fmt::format(" at layer {}", result.layer);
  if (std::ranges::any_of(report.results, in_other_case)) place += " of " + result.case_name;
  if (const std::string problem = problem_in_words(result.problem);
      report.provenance.title.find(problem) == std::string::npos) {
    place += fmt::format(" ({})", problem);
  }
  const bool is_in_remark = result.causes.empty() || result.has(RemarkTag::looser_profile);
  const std::string ranges = is_in_remark ? "" : describe_where(result.where);
  if (place == "out" && ranges.empty()) return "";
  return fmt::format("In {}{}{}.", place, ranges.empty() ? "" : ": ", ranges);
}

void add_explanation(Page& page, const Group<Result>& failures, const Report& report, const Room& room) {
  const Result& first = *failures.front();
  add_causes(page, first, room);
  const std::string reason = headline(report).find(first.reason) == std::string::npos ? first.reason : "";
  page.labelled("Error", {reason}, room.lines);
  if (!first.stats.worst.index.empty())
    page.labelled(reason.empty() ? "Error" : "", {describe_worst(first.stats.worst)}, 1);
  std::string where = place_on_screen(first, report);
  append_sentence(where, remarks_in(first, Part::where));
  append_sentence(where, describe_further(failures, report));
  page.labelled("Where", {where}, room.lines);
  page.labelled("Probes", {starts_of_probes(first)}, room.lines);
  page.labelled("Smallest", {remarks_in(first, Part::smallest)}, room.lines);
  page.labelled("Note", {remarks_in(first, Part::note)}, room.lines);
  if (!first.replay.empty()) page.command("Replay", first.replay);
}

/// For failures without a command of their own.
void add_next_step(Page& page, const Result& first, const Report& report) {
  if (!report.provenance.replay.empty()) {
    page.command("Replay", report.provenance.replay);
  } else if (first.verdict == Verdict::fail && !is_of_a_run(first) && !first.has(RemarkTag::looser_profile)) {
    page.labelled("Next", {"ap.gate(your_function) tries other inputs, and shrinks a failure to a small case."});
  }
}

}  // namespace

void add_brief_failures(Page& page, const Report& report, const Room& room) {
  const std::vector<Group<Result>> groups = failures_by_backend(report.results);
  const auto shown = leading(groups, room.failures);
  for (const Group<Result>& failures : shown) {
    Page own(Colour::off);
    add_explanation(own, failures, report, room);
    if (own.lines() == 0) continue;  // The headline said it all.
    page.gap();
    if (groups.size() > 1) {
      page.paragraph(badge(failures.front()->verdict), {failures.front()->backend, Tone::strong}, 1);
    }
    add_explanation(page, failures, report, room);
  }
  std::vector<std::string> others;
  for (const Group<Result>& failures : std::span(groups).subspan(shown.size())) {
    const Result& first = *failures.front();
    others.push_back(fmt::format("{}: {}", first.backend, first.causes.empty() ? first.reason : first.causes[0].text));
  }
  add_list(page, "Also", others, {.items = std::min(room.items - 1, most_others), .lines = 2}, "failing backend");
  const auto lacks_command = [](const Group<Result>& failures) { return failures.front()->replay.empty(); };
  if (std::ranges::any_of(shown, lacks_command)) add_next_step(page, *groups.front().front(), report);
}

}  // namespace attnparity
