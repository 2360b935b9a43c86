#include "framework/record/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "framework/base/core/words.hpp"
#include "framework/record/names.hpp"
#include "framework/record/outcome.hpp"

namespace attnparity::inline record {
namespace {

using Kind = Asked::Kind;

/// The results of one backend, or of one call.
struct Tally {
  Index judged = 0;
  Index cases_taken = 0;
  Index cases_refused = 0;
  Index inconclusive = 0;
  std::string first_refusal;
  std::string first_doubt;

  void add(const Result& result) {
    const bool refused = result.verdict == Verdict::unsupported || result.is_known;
    if (!refused) ++judged;
    if (result.tensor == Role::out) ++(refused ? cases_refused : cases_taken);
    if (refused && first_refusal.empty())
      first_refusal = (result.is_known ? "it is a known failure. " : "") + result.reason;
    if (result.verdict == Verdict::inconclusive && inconclusive++ == 0) first_doubt = result.reason;
  }
};

class Ledger {
 public:
  explicit Ledger(const Report& report) : report_(report) {
    for (const Result& result : report.results) {
      by_backend_[result.backend].add(result);
      by_call_[{result.case_name, result.layer}].add(result);
      whole_.add(result);
    }
  }

  std::vector<Asked> open_items() && {
    const bool is_shard = report_.gate && report_.gate->shard.count > 1;
    for (const Asked& item : report_.asked) {
      if (!item.excused && (!is_shard || item.kind == Kind::run)) add_unless_closed(item);
    }
    for (const auto& [backend, tally] : by_backend_) {
      if (report_.gate && !is_shard && tally.judged > 0) add_untested_demands(backend);
      if (tally.inconclusive == 0) continue;
      open_.push_back({Kind::result, backend,
                       fmt::format("{} ({}{}): {}", backend, counted(tally.inconclusive, "result"),
                                   tally.inconclusive > 1 ? ", the first" : "", tally.first_doubt)});
    }
    const bool is_left_to_merge = is_shard && std::ranges::any_of(report_.results, &Result::is_known);
    if (whole_.judged == 0 && open_.empty() && !is_left_to_merge) {
      open_.push_back({Kind::run, report_.provenance.title, because("No result was judged", whole_)});
    }
    return std::move(open_);
  }

 private:
  static std::string because(const std::string& fact, const Tally& tally) {
    return sentence(tally.first_refusal.empty() ? fact : fmt::format("{}: {}", fact, tally.first_refusal));
  }

  void add_unless_closed(Asked item) {
    if (item.kind == Kind::call) {
      const Tally& tally = by_call_[{item.name, item.layer}];
      if (tally.judged > 0) return;
      const std::string layer = item.layer > 0 ? fmt::format(", layer {}", item.layer) : "";
      item.reason = because(fmt::format("Nothing was judged of {}{}", item.name, layer), tally);
    } else if (item.kind == Kind::backend) {
      for (const std::string& backend : item.backends) add_refusals(backend);
      if (std::ranges::any_of(item.backends, [&](const auto& name) { return by_backend_[name].judged > 0; })) return;
      item.reason = because(item.name + " was asked for, and nothing of it was judged",
                            item.backends.empty() ? Tally{} : by_backend_[item.backends.front()]);
    } else if (item.kind == Kind::baseline) {
      const auto is_compared = [](const BaselineComparison& entry) { return entry.change != Change::added; };
      if (report_.gate && std::ranges::any_of(report_.gate->comparisons, is_compared)) return;
      item.reason = fmt::format("No result was compared with the baseline {}.", item.name);
    }
    open_.push_back(std::move(item));
  }

  void add_untested_demands(const std::string& backend) {
    for (const Demand demand : report_.gate->demands) {
      const auto tests = [&](const Consistency& of) {
        return of.backend == backend && (demand == Demand::repeatable ? of.repeatable : of.batch_invariant).has_value();
      };
      const auto compares = [&](const BaselineComparison& entry) {
        return entry.backend == backend &&
               (entry.change == Change::bit_identical || (entry.is_accepted && entry.change != Change::added));
      };
      if (demand == Demand::same_bits ? std::ranges::any_of(report_.gate->comparisons, compares)
                                      : std::ranges::any_of(report_.gate->consistency, tests)) {
        continue;
      }
      open_.push_back(
          {Kind::setting, backend,
           fmt::format("No case has shown that {} meets the requirement {}.", backend, demand_name(demand))});
    }
  }

  void add_refusals(const std::string& backend) {
    const Tally& tally = by_backend_[backend];
    if (!report_.gate || tally.cases_taken == 0 || tally.cases_refused == 0) return;
    if (std::ranges::count(report_.gate->witnesses, backend, &Witness::backend) > 0) return;
    open_.push_back(
        {Kind::refusals, backend,
         fmt::format("{} was tested on {} of {}, and none that it passed could have shown both a wrong "
                     "scale and a lost key.",
                     backend, with_commas(tally.cases_taken), counted(tally.cases_taken + tally.cases_refused, "case")),
         "Fit the cases to what it takes, with --set or overrides=, or give it a suite of its own."});
  }

  const Report& report_;
  std::map<std::string, Tally> by_backend_;
  std::map<std::pair<std::string, Index>, Tally> by_call_;
  Tally whole_;
  std::vector<Asked> open_;
};

}  // namespace

std::vector<Asked> open_items(const Report& report) { return Ledger(report).open_items(); }

Verdict overall_verdict(const Report& report) {
  const bool masks_agree = std::ranges::all_of(report.mask_audits, &MaskAudit::agrees, &CaseAudit::audit);
  const bool gate_objects = report.gate && !report.gate->objections.empty();
  if (std::ranges::any_of(report.results, is_failure) || !masks_agree || gate_objects) return Verdict::fail;
  return open_items(report).empty() ? Verdict::pass : Verdict::inconclusive;
}

void add_items_and_notes(const Report& part, Report& report) {
  report.asked.insert(report.asked.end(), part.asked.begin(), part.asked.end());
  report.notes.insert(report.notes.end(), part.notes.begin(), part.notes.end());
}

void note_once(std::string note, Report& report) {
  if (std::ranges::count(report.notes, note) == 0) report.notes.push_back(std::move(note));
}

void drop_repeated_notes(Report& report) {
  std::set<std::string> seen;
  std::erase_if(report.notes, [&](const std::string& note) { return !seen.insert(note).second; });
}

}  // namespace attnparity::inline record
