#include "framework/harness/check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/diagnosis/diagnosis.hpp"
#include "framework/dump/mask_tensor.hpp"
#include "framework/dump/notes.hpp"
#include "framework/dump/saved_call.hpp"
#include "framework/harness/comparison.hpp"
#include "framework/harness/row_sample.hpp"
#include "framework/judge/judge.hpp"

namespace attnparity {
namespace {

/// A dump does not say where its outputs were computed.
constexpr const char* dump_device = "unknown";

std::vector<Layer> complete_layers(const Dump& dump) {
  std::vector<Layer> layers = find_layers(dump);
  for (const Layer& layer : layers) {
    const std::vector<std::string> missing = missing_tensors(dump, layer);
    if (missing.empty()) continue;
    std::vector<std::string> held;
    held.reserve(dump.tensors.size());
    for (const auto& entry : dump.tensors) held.push_back(entry.first);
    throw InputError(fmt::format("{}: missing {}. A dump needs q, k, v and out (or out.NAME); this one holds {:.300}{}",
                                 dump.name, fmt::join(missing, ", "), held.empty() ? "nothing" : list_names(held),
                                 dump.from_files ? ". Map other names with --name, as in --name q=my_query" : ""));
  }
  return layers;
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
  const bool one_stack = name_pattern(layers.front().prefix) == name_pattern(layers.back().prefix);
  return place_name(dump, one_stack ? "" : name_pattern(layer.prefix));
}

std::vector<std::string> dtype_notes(const SavedCall& call) {
  std::vector<std::string> notes;
  for (const SavedOutput& output : call.outputs) {
    const DType dtype = output.outputs.out.dtype();
    if (dtype == call.problem.dtype()) continue;
    notes.push_back(fmt::format("{} is {} and q is {}, so the output is allowed the coarser rounding of the two",
                                output.backend, dtype_name(dtype), dtype_name(call.problem.dtype())));
  }
  return notes;
}

/// Gathers what is said of each layer, to say it once for all the layers of which it is true.
class LayerNotes {
 public:
  void add(const std::string& case_name, Index layer, const std::string& text) {
    layers_of_case_[case_name].insert(layer);
    auto entry =
        std::ranges::find_if(entries_, [&](const Entry& e) { return e.case_name == case_name && e.text == text; });
    if (entry == entries_.end()) entry = entries_.insert(entry, {case_name, text, {}});
    entry->layers.insert(layer);
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> notes;
    for (const auto& [case_name, text, layers] : entries_) {
      const std::string which = fmt::format(", layer{} {}", layers.size() == 1 ? "" : "s", fmt::join(layers, ", "));
      notes.push_back(fmt::format("{}{}: {}.", case_name, layers == layers_of_case_.at(case_name) ? "" : which, text));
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
  std::map<std::string, std::set<Index>> layers_of_case_;
};

class Checker {
 public:
  Checker(const CheckOptions& options, const OracleFactory& make_oracle, Index layer_count)
      : options_(options), make_oracle_(make_oracle), given_(call_settings(options)), layer_count_(layer_count) {}

  /// So that a bad last layer is refused before the first is judged.
  void preview(const Dump& dump, const std::vector<Layer>& layers) const {
    LayerReader::Used used;
    for (const Layer& layer : layers) {
      in_layer(dump, layer, used, [&](const LayerReader& reader) { require_shapes(reader, given_); });
    }
  }

  void check(const Dump& dump, const std::vector<Layer>& layers) {
    LayerReader::Used used;
    LayerNotes layer_notes;
    for (const Layer& layer : layers) {
      const std::string name = case_name(dump, layers, layer);
      options_.progress(place_name(dump, layer.prefix), layers_done_++, layer_count_);
      in_layer(dump, layer, used, [&](const LayerReader& reader) {
        const SavedCall call = read_call(reader, given_);
        const bool passed = add_results(call, name, layer.number);
        layer_notes.add(name, layer.number, "judged with " + call.description);
        if (call.warning) layer_notes.add(name, layer.number, *call.warning);
        for (const std::string& note : dtype_notes(call)) layer_notes.add(name, layer.number, note);
        if (const auto note = passed ? std::nullopt : finite_mask_note(call.problem)) {
          layer_notes.add(name, layer.number, *note);
        }
      });
    }
    for (const auto& notes : {layer_notes.notes(), dump.notes, unused_notes(dump, used)}) {
      report_.notes.insert(report_.notes.end(), notes.begin(), notes.end());
    }
  }

  Report take_report() { return std::move(report_); }

 private:
  /// Returns whether they all passed.
  bool add_results(const SavedCall& call, const std::string& name, Index layer) {
    const std::unique_ptr<Oracle> oracle = make_oracle_(call.problem);
    std::vector<BackendOutput> outputs;
    bool passed = true;
    for (const SavedOutput& output : call.outputs) {
      outputs.push_back({output.backend, output.outputs.out});
      const auto sample = options_.sample_rows;
      std::vector<Result> results =
          sample ? judge_sample(call.problem, make_oracle_, output.profile, output.outputs, *sample)
                 : judge(*oracle, output.profile, output.outputs);
      if (!sample) diagnose(*oracle, make_oracle_, output.profile, output.outputs, results);
      for (Result& result : results) {
        passed = passed && result.verdict == Verdict::pass;
        result.case_name = name;
        result.backend = output.backend;
        result.device = dump_device;
        result.layer = layer;
        report_.results.push_back(std::move(result));
      }
    }
    add_pairs(outputs, options_.closeness, name, layer, Mode::isolated, report_);
    return passed;
  }

  const CheckOptions& options_;
  const OracleFactory& make_oracle_;
  CallSettings given_;
  Index layer_count_;
  Index layers_done_ = 0;
  Report report_;
};

std::string title(const std::vector<Dump>& dumps, const std::vector<Result>& results, Index layer_count) {
  if (dumps.size() != 1) return fmt::format("{} dumps", dumps.size());
  std::vector<std::string> facts;
  const std::string& problem = results.front().problem;
  if (std::ranges::count(results, problem, &Result::problem) == std::ssize(results)) facts.push_back(problem);
  if (layer_count > 1) facts.push_back(fmt::format("{} layers", layer_count));
  return fmt::format("{}: {}", dumps.front().name, fmt::join(facts, ", "));
}

}  // namespace

CallSettings call_settings(const CheckOptions& options) {
  if (options.masked_at && !(*options.masked_at < 0)) {
    throw InputError(fmt::format("--masked-at must be negative, got {}", *options.masked_at));
  }
  return {.mask = options.mask,
          .causal = options.causal,
          .scale = options.scale,
          .softcap = options.softcap,
          .layout = options.layout ? std::optional(parse_layout(*options.layout)) : std::nullopt,
          .profile = options.profile,
          .out_layout = options.out_layout ? std::optional(parse_layout(*options.out_layout)) : std::nullopt,
          .dtype = options.dtype ? std::optional(parse_float_dtype(*options.dtype)) : std::nullopt,
          .mask_axes = options.mask_axes,
          .masked_at = options.masked_at};
}

Report check_dumps(const std::vector<Dump>& dumps, const CheckOptions& options, const OracleFactory& make_oracle) {
  std::vector<std::vector<Layer>> layers;
  Index layer_count = 0;
  for (const Dump& dump : dumps) layer_count += std::ssize(layers.emplace_back(complete_layers(dump)));

  Checker checker(options, make_oracle, layer_count);
  for (std::size_t i = 0; i < dumps.size(); ++i) checker.preview(dumps[i], layers[i]);
  for (std::size_t i = 0; i < dumps.size(); ++i) checker.check(dumps[i], layers[i]);
  Report report = checker.take_report();
  report.provenance.title = title(dumps, report.results, layer_count);
  return report;
}

Report check_files(const std::vector<std::filesystem::path>& files, const CheckOptions& options,
                   const OracleFactory& make_oracle) {
  return check_dumps(read_dumps(files, options.renames), options, make_oracle);
}

Problem read_dumped_problem(const std::filesystem::path& file) {
  const Dump dump = read_dumps({file}).front();
  const std::vector<Layer> layers = complete_layers(dump);
  if (layers.size() > 1) {
    throw InputError(fmt::format("{}: a backend runs on a dump of one call, got {} layers", dump.name, layers.size()));
  }
  LayerReader::Used used;
  return in_layer(dump, layers.front(), used, [](const LayerReader& reader) { return read_call(reader, {}).problem; });
}

}  // namespace attnparity
