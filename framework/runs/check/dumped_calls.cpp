#include "framework/runs/check/dumped_calls.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/notes.hpp"
#include "framework/call/problem/wording.hpp"
#include "framework/record/sampling.hpp"

namespace attnparity::inline runs {
namespace {

void require_tensors(const Dump& dump, const Layer& layer, DumpedCalls::Needs needs) {
  const bool needs_output = needs == DumpedCalls::Needs::outputs;
  std::vector<std::string> missing = missing_tensors(dump, layer);
  if (!needs_output) std::erase(missing, layer.prefix + "out");
  if (missing.empty()) return;
  std::vector<std::string> held;
  held.reserve(dump.tensors.size());
  for (const auto& entry : dump.tensors) held.push_back(entry.first);
  throw InputError(fmt::format("{}: missing {}. A dump needs {}; this one holds {:.300}{}", dump.name,
                               fmt::join(missing, ", "), needs_output ? "q, k, v and out (or out.NAME)" : "q, k and v",
                               held.empty() ? "nothing" : list_names(held),
                               ". Map other names with --name, as in --name q=my_query"));
}

/// "dump.safetensors, layers.3" for the prefix "layers.3.".
std::string place_name(const Dump& dump, std::string_view prefix) {
  return prefix.empty() ? dump.name : fmt::format("{}, {}", dump.name, prefix.substr(0, prefix.size() - 1));
}

/// Runs `work` on one layer, and says which in its errors.
template <class Work>
auto in_layer(const Dump& dump, const Layer& layer, LayerReader::Used& used, Work work) {
  try {
    return work(LayerReader(dump, layer, used));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", place_name(dump, layer.prefix), error.what()));
  }
}

/// Each stack of a dump that has several, such as an encoder and a decoder, is a case of its own.
std::string case_name(const Dump& dump, const std::vector<Layer>& layers, const Layer& layer) {
  return place_name(dump, is_one_stack(layers) ? "" : name_pattern(layer.prefix));
}

/// Gathers what is said of each layer, to say it once for all the layers of which it is true.
class LayerNotes {
 public:
  void add(const std::string& case_name, Index layer, const std::string& text) {
    layers_of_case_[case_name].insert(layer);
    const auto [position, is_new] = positions_.try_emplace({case_name, text}, entries_.size());
    if (is_new) entries_.push_back({case_name, text, {}});
    entries_[position->second].layers.insert(layer);
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> notes;
    for (const auto& [case_name, text, layers] : entries_) {
      const std::string which = fmt::format(", layer{} {}", layers.size() == 1 ? "" : "s", fmt::join(layers, ", "));
      notes.push_back(
          fmt::format("{}{}: {}", case_name, layers == layers_of_case_.at(case_name) ? "" : which, sentence(text)));
    }
    return notes;
  }

 private:
  struct Entry {
    std::string case_name;
    std::string text;
    std::set<Index> layers;
  };
  std::vector<Entry> entries_;
  std::map<std::pair<std::string, std::string>, std::size_t> positions_;
  std::map<std::string, std::set<Index>> layers_of_case_;
};

/// A file that was merged into the dump, and of which nothing was read.
void ask_about_files(const Dump& dump, const LayerReader::Used& used, Report& report) {
  const auto was_read = [&](std::string name) {
    while (!dump.tensors.contains(name) && !dump.settings.contains(name) && dump.aliases.contains(name)) {
      name = dump.aliases.at(name);
    }
    return used.tensors.contains(name) || used.settings.contains(name) || dump.excused.contains(name);
  };
  if (dump.files.empty()) return;
  std::set<std::string> asked;
  for (const Asked& item : report.asked) asked.insert(item.name);
  for (const auto& [file, names] : dump.files) {
    const bool is_asked = names.size() == 1 && asked.contains(names[0]);
    if (is_asked || std::ranges::any_of(names, was_read)) continue;
    report.asked.push_back({Asked::Kind::tensor, file, fmt::format("Nothing in {} was read.", file),
                            fmt::format("Say what it holds with --name, or give --ignore {}.", shell_quoted(file))});
  }
}

/// Where backends are run, a saved output does not count. But a tensor of its shape may be an input.
void ask_about_input(const DumpedCall& call, const Unread& unread, Report& report) {
  const std::string own = unread.name.substr(unread.name.starts_with(call.layer.prefix) ? call.layer.prefix.size() : 0);
  if (names_a_result(own) || names_a_variant(own)) return;
  const bool may_be_dout = !call.saved.problem.dout() && has_word(own, {"dout", "dy", "g", "go", "grad", "cotangent"});
  const bool is_open = may_be_dout || has_word(own, {"q", "k", "v", "query", "key", "value"});
  call.ask_once({.name = unread.name,
                 .reason = fmt::format("{}: '{}' may be an input, and was not read.", call.dump.name, unread.name),
                 .remedy = fmt::format("To read it, give --name {}. If it does not count, give --ignore {}.",
                                       shell_quoted((may_be_dout ? "dout=" : "NAME=") + own), shell_quoted(own)),
                 .excused = !is_open},
                report);
}

}  // namespace

bool is_one_stack(const std::vector<Layer>& layers) {
  return name_pattern(layers.front().prefix) == name_pattern(layers.back().prefix);
}

SavedCall DumpedCall::read_as(const CallSettings& settings) const {
  LayerReader::Used used;
  return read_call(LayerReader(dump, layer, used), settings);
}

Asked DumpedCall::asked(const Unread& item) const {
  return {item.kind == Unread::Kind::setting ? Asked::Kind::setting : Asked::Kind::tensor, item.name,
          fmt::format("{}: '{}' {}.", dump.name, item.name, item.reason), item.remedy};
}

void DumpedCall::ask_once(const Asked& item, Report& report) const {
  if (remedies_asked.insert(item.remedy).second) report.asked.push_back(item);
}

DumpedCalls::DumpedCalls(std::vector<Dump> dumps, CallSettings given, Needs needs)
    : given_(std::move(given)), needs_(needs) {
  given_.computes_gradients = needs == Needs::inputs;
  std::map<std::string, std::string> outlines;
  for (Dump& dump : dumps) {
    std::vector<Layer> layers = find_layers(dump);
    for (const Layer& layer : layers) require_tensors(dump, layer, needs);
    LayerReader::Used used;
    std::string outline;
    for (const Layer& layer : layers) {
      const Shape shape = in_layer(dump, layer, used, [&](const auto& reader) { return read_shape(reader, given_); });
      for (Index b = 0; b < shape.batch; ++b)
        pairs_ += static_cast<double>(shape.queries(b)) * shape.q_heads * shape.keys(b);
      outline += layer.prefix + format_dims(shape.out_dims());
    }
    const auto [first, is_new] = outlines.emplace(outline, dump.name);
    if (!is_new && !twins_) twins_ = {first->second, dump.name};
    count_ += std::ssize(layers);
    sources_.push_back({std::move(dump), std::move(layers)});
  }
}

Report DumpedCalls::report_on(const Visitor& visit, const Progress& progress) const {
  Report report;
  std::vector<Asked> calls;
  std::set<std::string> excused;
  std::set<std::string> remedies_asked;
  for (const auto& [dump, layers] : sources_) {
    const UnreadFinder finder(dump, layers);
    LayerReader::Used used;
    LayerNotes layer_notes;
    for (const Layer& layer : layers) {
      const CaseLabel label{case_name(dump, layers, layer), layer.number};
      progress(place_name(dump, layer.prefix), std::ssize(calls), count_);
      const std::string place = layers.size() == 1 ? dump.name : layer.prefix.substr(0, layer.prefix.size() - 1);
      calls.push_back(
          {.kind = Asked::Kind::call,
           .name = label.case_name,
           .remedy = place.empty() ? "" : fmt::format("If it does not count, give --ignore {}.", shell_quoted(place)),
           .layer = label.layer});
      LayerReader::Used own;
      const auto work = [&](const LayerReader& reader) {
        return visit_layer(reader, finder, label, visit, remedies_asked, report);
      };
      for (const std::string& note : in_layer(dump, layer, own, work))
        layer_notes.add(label.case_name, label.layer, note);
      used.tensors.merge(own.tensors);
      used.settings.merge(own.settings);
    }
    if (needs_ == Needs::outputs) ask_about_files(dump, used, report);
    excused.insert(dump.excused.begin(), dump.excused.end());
    for (const auto& notes : {layer_notes.notes(), dump.notes, unused_notes(dump, used)}) {
      report.notes.insert(report.notes.end(), notes.begin(), notes.end());
    }
  }
  if (!excused.empty()) {
    report.asked.push_back(
        {.name = fmt::format("{:.200}", list_names({excused.begin(), excused.end()})), .excused = true});
  }
  report.asked.insert(report.asked.end(), calls.begin(), calls.end());
  report.provenance.title = title(report.results);
  name_sample_in_title(report);
  return report;
}

std::vector<std::string> DumpedCalls::visit_layer(const LayerReader& reader, const UnreadFinder& finder,
                                                  const CaseLabel& label, const Visitor& visit,
                                                  std::set<std::string>& remedies_asked, Report& report) const {
  DumpedCall call{read_call(reader, given_), label, reader.dump(), reader.layer(), given_, remedies_asked};
  const SavedCall& saved = call.saved;
  if (saved.outputs.empty()) call.profile = output_profile(given_, reader, "", saved.problem);
  call.unread = finder.in_layer(reader, saved, given_);
  for (const Unread& unread : call.unread) {
    if (unread.kind != Unread::Kind::result) {
      call.ask_once(call.asked(unread), report);
    } else if (needs_ == Needs::inputs) {
      ask_about_input(call, unread, report);
    }
  }
  std::vector<std::string> notes{
      needs_ == Needs::outputs ? fmt::format("judged with {}; {}", saved.description, describe_profiles(saved.outputs))
                               : "read with " + saved.description};
  if (saved.warning) notes.push_back(*saved.warning);
  for (std::string& note : visit(call, report)) notes.push_back(std::move(note));
  return notes;
}

std::string DumpedCalls::title(const std::vector<Result>& results) const {
  if (sources_.size() != 1) return fmt::format("{} dumps", sources_.size());
  std::vector<std::string> facts;
  const std::string& problem = results.front().problem;
  if (std::ranges::count(results, problem, &Result::problem) == std::ssize(results))
    facts.push_back(problem_in_words(problem));
  if (count_ > 1) facts.push_back(fmt::format("{} layers", count_));
  return fmt::format("{}: {}", sources_.front().dump.name, fmt::join(facts, ", "));
}

}  // namespace attnparity::inline runs
