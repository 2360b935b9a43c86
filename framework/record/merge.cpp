#include "framework/record/merge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::inline record {
namespace {

template <class T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// Keeps the first of those that are equal.
void drop_repeated_items(std::vector<Asked>& items) {
  std::map<std::string, std::vector<Asked>> by_name;
  std::erase_if(items, [&](const Asked& item) {
    std::vector<Asked>& alike = by_name[item.name];
    if (std::ranges::count(alike, item) > 0) return true;
    alike.push_back(item);
    return false;
  });
}

void append_report(Report& whole, const Report& part) {
  append(whole.results, part.results);
  append(whole.pairs, part.pairs);
  append(whole.tolerances, part.tolerances);
  append(whole.amplifications, part.amplifications);
  append(whole.mask_audits, part.mask_audits);
  append(whole.findings, part.findings);
  append(whole.notes, part.notes);
}

void require_distinct_results(const std::vector<NamedReport>& parts) {
  std::map<std::tuple<std::string, std::string, std::string, Index, TensorId>, const NamedReport*> holders;
  for (const NamedReport& part : parts) {
    for (const Result& result : part.report.results) {
      const auto key = std::tie(result.case_name, result.backend, result.problem, result.layer, result.tensor);
      const NamedReport* holder = holders.emplace(key, &part).first->second;
      if (holder == &part) continue;
      throw InputError(fmt::format("{} and {} both hold the result of {} on '{}'", holder->name, part.name,
                                   result.backend, result.case_name));
    }
  }
}

/// One run's results must not close what another left open.
void carry_items(Report& whole, const NamedReport& part) {
  std::ranges::copy_if(part.report.asked, std::back_inserter(whole.asked), &Asked::excused);
  for (const Asked& item : open_items(part.report)) {
    if (item.kind == Asked::Kind::result) continue;
    whole.asked.push_back({Asked::Kind::run, part.name, fmt::format("{}: {}", part.name, item.reason), item.remedy});
  }
}

Report concatenate(const std::vector<NamedReport>& parts) {
  require_distinct_results(parts);
  Report whole;
  std::vector<std::string> titles;
  for (const NamedReport& part : parts) {
    if (part.report.model) throw InputError(fmt::format("{} compares a model, and merges with nothing", part.name));
    append_report(whole, part.report);
    carry_items(whole, part);
    titles.push_back(part.report.provenance.title);
  }
  drop_repeated_notes(whole);
  whole.provenance.version = parts.front().report.provenance.version;
  whole.provenance.title = listed(titles);
  return whole;
}

void require_same_run(const NamedReport& part, const NamedReport& known) {
  const auto& gate = part.report.gate;
  const auto require = [&](bool holds, std::string_view difference) {
    if (!holds) throw InputError(fmt::format("{} is not of the same run as {}: {}", part.name, known.name, difference));
  };
  require(gate.has_value(), "it is not a report of the gate");
  require(part.report.provenance.version == known.report.provenance.version, "another version of attnparity made it");
  require(gate->run_hash == known.report.gate->run_hash,
          "its cases, backends or options differ, or a profile or a device");
  require(gate->shard.count == known.report.gate->shard.count, "it is one of another number of shards");
  if (gate->shard.index < 1 || gate->shard.index > gate->shard.count) {
    throw InputError(fmt::format("{}: there is no shard {} of {}", part.name, gate->shard.index, gate->shard.count));
  }
}

/// `parts` are sorted by shard.
void require_each_shard_once(const std::vector<NamedReport>& parts) {
  const auto shard = [&](Index i) { return parts[i].report.gate->shard; };
  const Index count = shard(0).count;
  for (Index i = 1; i < std::ssize(parts); ++i) {
    if (shard(i).index != shard(i - 1).index) continue;
    throw InputError(fmt::format("shard {} of {} is repeated: in {} and in {}", shard(i).index, count,
                                 parts[i - 1].name, parts[i].name));
  }
  const Index missing = count - std::ssize(parts);
  if (missing == 0) return;
  Index first = 0;
  while (first < std::ssize(parts) && shard(first).index == first + 1) ++first;
  throw InputError(fmt::format("shard {} of {} is missing{}", first + 1, count,
                               missing > 1 ? fmt::format(", and {} more", missing - 1) : ""));
}

/// Shards take the cases in turn, so the first has the most.
std::vector<std::string> interleaved_cases(const std::vector<NamedReport>& parts) {
  std::vector<std::string> cases;
  for (std::size_t turn = 0; turn < parts.front().report.gate->cases.size(); ++turn) {
    for (const NamedReport& part : parts) {
      if (turn < part.report.gate->cases.size()) cases.push_back(part.report.gate->cases[turn]);
    }
  }
  return cases;
}

/// What belongs to no case of the run, such as a baseline's entry for a case that is gone, comes last.
auto positions_in(const std::vector<std::string>& cases) {
  std::map<std::string, std::size_t> positions;
  for (const std::string& name : cases) positions.emplace(name, positions.size());
  return [positions = std::make_shared<const decltype(positions)>(std::move(positions))](const std::string& name) {
    const auto found = positions->find(positions->contains(name) ? name : origin_of(name));
    return found != positions->end() ? found->second : positions->size();
  };
}

void sort_by_case(const std::vector<std::string>& cases, auto&... lists) {
  const auto position = positions_in(cases);
  (std::ranges::stable_sort(lists, {}, [&](const auto& item) { return position(item.case_name); }), ...);
}

/// Each shard has experimented on its own failures. Of those that found the same conditions, the earliest speaks for
/// all.
std::vector<Common> joined_common(std::vector<Common> parts, const std::vector<std::string>& cases) {
  const auto position = positions_in(cases);
  std::erase_if(parts, [](const Common& part) { return part.cases.empty(); });
  std::ranges::stable_sort(parts, {}, [&](const Common& part) { return position(part.cases.front()); });
  std::vector<Common> whole;
  for (const Common& part : parts) {
    const auto is_same = [&](const Common& known) { return known.backend == part.backend && known.text == part.text; };
    const auto same = std::ranges::find_if(whole, is_same);
    if (same == whole.end()) {
      whole.push_back(part);
    } else {
      append(same->cases, part.cases);
    }
  }
  for (Common& common : whole) std::ranges::stable_sort(common.cases.begin() + 1, common.cases.end(), {}, position);
  return whole;
}

/// Every shard lists every kind, in one order.
void join_kinds(std::vector<KindTally>& whole, const std::vector<KindTally>& part) {
  whole.resize(std::max(whole.size(), part.size()));
  for (std::size_t i = 0; i < part.size(); ++i) {
    whole[i] = {part[i].backend, part[i].axis, part[i].level, whole[i].passed + part[i].passed,
                whole[i].failed + part[i].failed};
  }
}

/// "suite quick: 52 cases, shard 2 of 4".
std::string gate_title(const GateRecord& gate) {
  const Shard& shard = gate.shard;
  return fmt::format("suite {}: {}{}", gate.suite, counted(std::ssize(gate.cases), "case"),
                     shard.count > 1 ? fmt::format(", shard {} of {}", shard.index, shard.count) : "");
}

Report join_shards(const std::vector<NamedReport>& parts) {
  const Report& first = parts.front().report;
  Report whole;
  GateRecord& gate = whole.gate.emplace(GateRecord{.suite = first.gate->suite,
                                                   .run_hash = first.gate->run_hash,
                                                   .replay = first.gate->replay,
                                                   .demands = first.gate->demands,
                                                   .against = first.gate->against});
  for (const NamedReport& part : parts) {
    append_cases(whole, part.report);
    append(gate.common, part.report.gate->common);
    join_kinds(gate.kinds, part.report.gate->kinds);
    append(whole.asked, part.report.asked);
  }
  gate.cases = interleaved_cases(parts);
  sort_by_case(gate.cases, whole.results, gate.consistency, gate.measurements, gate.comparisons, gate.objections,
               gate.witnesses, gate.accepted_failures);
  gate.common = joined_common(gate.common, gate.cases);
  drop_repeated_items(whole.asked);
  drop_repeats_of_cases(whole);
  finish_gate_report(whole, first.provenance.version);
  return whole;
}

}  // namespace

void append_cases(Report& whole, const Report& part) {
  append_report(whole, part);
  append(whole.gate->cases, part.gate->cases);
  append(whole.gate->consistency, part.gate->consistency);
  append(whole.gate->measurements, part.gate->measurements);
  append(whole.gate->comparisons, part.gate->comparisons);
  append(whole.gate->objections, part.gate->objections);
  append(whole.gate->witnesses, part.gate->witnesses);
  append(whole.gate->accepted_failures, part.gate->accepted_failures);
}

void drop_repeats_of_cases(Report& whole) {
  drop_repeated_notes(whole);
  std::set<std::string> witnessed;
  std::erase_if(whole.gate->witnesses,
                [&](const Witness& witness) { return !witnessed.insert(witness.backend).second; });
}

Report merge_reports(std::vector<NamedReport> parts) {
  if (parts.empty()) throw InputError("there must be at least one report to merge");
  const auto gated = std::ranges::find_if(parts, [](const NamedReport& part) { return part.report.gate.has_value(); });
  if (gated == parts.end()) return parts.size() == 1 ? parts.front().report : concatenate(parts);
  for (const NamedReport& part : parts) require_same_run(part, *gated);
  std::ranges::stable_sort(parts, {}, [](const NamedReport& part) { return part.report.gate->shard.index; });
  require_each_shard_once(parts);
  return join_shards(parts);
}

void finish_gate_report(Report& whole, std::string version) {
  GateRecord& gate = *whole.gate;
  std::ranges::stable_sort(gate.common, std::greater{}, [](const Common& common) { return common.cases.size(); });
  whole.provenance = {.version = std::move(version), .title = gate_title(gate), .replay = gate.replay};
}

}  // namespace attnparity::inline record
