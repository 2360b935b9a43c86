#include "framework/runs/compare/recording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline runs {
namespace {

/// Takes out of a dump of layers what the whole run returned: an `output`, `logits` or the like, with no prefix.
std::vector<NamedOutput> take_outputs(Dump& dump) {
  std::vector<NamedOutput> outputs;
  if (dump.tensors.contains("q")) return outputs;
  std::erase_if(dump.tensors, [&](const auto& entry) {
    const Tensor* tensor = std::get_if<Tensor>(&entry.second);
    const bool is_output = tensor != nullptr && is_float(tensor->dtype()) &&
                           entry.first.find('.') == std::string::npos &&
                           has_word(entry.first, {"out", "logits", "last", "loss"});
    if (is_output) outputs.push_back({dump.saved_name(entry.first), *tensor});
    return is_output;
  });
  return outputs;
}

/// Each takes the name of the partner's output of its shape. One that has none is open.
std::vector<NamedOutput> paired_outputs(std::vector<NamedOutput> outputs, const Trace& partner, const std::string& side,
                                        CallLog& log) {
  std::vector<NamedOutput> paired;
  for (NamedOutput& output : outputs) {
    const auto fits = [&](const NamedOutput& other) {
      return other.value.shape() == output.value.shape() &&
             std::ranges::count(paired, other.name, &NamedOutput::name) == 0;
    };
    auto found = std::ranges::find_if(
        partner.outputs, [&](const NamedOutput& other) { return other.name == output.name && fits(other); });
    if (found == partner.outputs.end()) found = std::ranges::find_if(partner.outputs, fits);
    if (found != partner.outputs.end()) {
      paired.push_back({found->name, std::move(output.value)});
      continue;
    }
    log.ask({Asked::Kind::tensor, output.name,
             fmt::format("{} holds '{}', and the other run returns nothing of its shape {}.", side, output.name,
                         format_dims(output.value.shape())),
             "Return it from both, or leave it out."});
  }
  return paired;
}

/// The calls of a dump in the order of their run: by their numbers, and `capture`'s later passes after the first.
std::map<std::string, Index> call_numbers(const Dump& dump) {
  std::vector<Layer> layers = find_layers(dump);
  const bool keeps_numbers = is_one_stack(layers);
  std::ranges::stable_sort(layers, {}, [](const Layer& layer) { return name_pattern(layer.prefix).size(); });
  std::map<std::string, Index> numbers;
  for (const Layer& layer : layers) numbers.emplace(layer.prefix, keeps_numbers ? layer.number : std::ssize(numbers));
  return numbers;
}

/// `problem` with whatever it leaves unsaid taken from `partner`.
Problem completed(const Problem& problem, const Problem& partner) {
  ScoreTerms terms = problem.terms();
  if (*terms.scale == default_scale(problem.shape().head_dim)) terms.scale.reset();
  const bool has_mask = problem.stated_mask() || terms.bias;
  for (const ScoreField& field : score_fields()) {
    std::visit([&](auto member) { terms.*member = terms.*member ? terms.*member : partner.terms().*member; },
               field.member);
  }
  // A call that states its lengths does not take the other's.
  const std::optional<Mask> theirs = problem.shape().lengths ? partner.stated_mask() : partner.mask();
  return with_mask(with_terms(problem, terms), has_mask ? problem.stated_mask() : theirs);
}

class Reader {
 public:
  Reader(const DumpOptions& options, const Trace* partner, RunSide& side, CallLog& log)
      : options_(options), partner_(partner), side_(side), log_(log) {}

  void read(Dump dump, const Progress& progress) {
    std::vector<NamedOutput> outputs = take_outputs(dump);
    trace_.outputs = partner_ != nullptr ? paired_outputs(std::move(outputs), *partner_, side_.name, log_) : outputs;
    numbers_ = call_numbers(dump);
    for (const auto& layer : numbers_) {  // `capture` sets rows of padding apart so. The other run computes them too.
      if (dump.tensors.erase(layer.first + "real") > 0) dump.settings.erase(layer.first + "mask");
    }
    CallSettings settings = options_.call;
    if (!settings.layout && fits_only_bshd(dump)) settings.layout = parse_layout("bshd");
    const DumpedCalls calls({std::move(dump)}, settings, DumpedCalls::Needs::outputs);
    log_.add(calls.report_on([&](const DumpedCall& call, Report& part) { return visit(call, part); }, progress));
    std::ranges::sort(trace_.calls, {}, &TracedCall::layer);
    side_.real = std::move(trace_);
  }

 private:
  const TracedCall* partner_at(Index layer) const { return partner_ != nullptr ? partner_->call_at(layer) : nullptr; }

  /// As JAX stores them.
  bool fits_only_bshd(const Dump& dump) const {
    const auto& [prefix, number] = *numbers_.begin();
    const TracedCall* partner = partner_at(number);
    const Tensor* q = dump.find(prefix + "q");
    if (partner == nullptr || q == nullptr) return false;
    const Dims& shape = q->shape();
    return shape != partner->problem.q().shape() && shape == partner->problem.q().permuted({0, 2, 1, 3}).shape();
  }

  std::vector<std::string> visit(DumpedCall call, Report& report) {
    if (call.saved.outputs.size() > 1)
      throw InputError(
          "a run has one output for each call, and this has several: compare those with `attnparity check`");
    const SavedOutput& output = call.saved.outputs.front();
    Problem& problem = call.saved.problem;
    const Index layer = numbers_.at(call.layer.prefix);
    const TracedCall* partner = partner_at(layer);
    const bool has_partner = partner != nullptr && partner->problem.mask().shape() == problem.mask().shape();
    const auto fails = [&](const Problem& reading) {
      return judge_other_reading(reading, output, log_.make_oracle(), options_.sample_rows)[0].verdict == Verdict::fail;
    };
    std::vector<std::string> notes;
    if (has_partner && fails(problem)) {
      const Problem other = completed(problem, partner->problem);
      if (!problem.mask().is_given() || !fails(other)) {
        problem = other;
        notes.emplace_back("where it states no mask or score term, the other run's is taken");
      }
    }
    call.label = {log_.name(), layer};
    const std::size_t first = report.results.size();
    std::ranges::copy(check_call(call, options_, log_.make_oracle(), report), std::back_inserter(notes));
    for (Result& result : std::span(report.results).subspan(first)) result.backend = side_.name;
    if (is_narrower(problem.dtype(), side_.narrowest)) side_.narrowest = problem.dtype();
    const std::string& prefix = call.layer.prefix;
    trace_.calls.emplace_back(layer, prefix.substr(0, std::max<std::size_t>(prefix.size(), 1) - 1), problem,
                              output.outputs.out, output.profile);
    return notes;
  }

  const DumpOptions& options_;
  const Trace* partner_;
  RunSide& side_;
  CallLog& log_;
  std::map<std::string, Index> numbers_;
  Trace trace_{.is_partial = true};
};

}  // namespace

void read_recording(const std::filesystem::path& path, const DumpOptions& options, const Trace* partner, RunSide& side,
                    CallLog& log, const Progress& progress) {
  Reader(options, partner, side, log).read(std::move(read_dumps({path}, options.naming).front()), progress);
  if (partner == nullptr || partner->is_partial) return;
  const Trace& trace = side.real.value();
  if (!lines_up(trace, *partner)) {
    log.ask({Asked::Kind::run, side.name,
             fmt::format("The calls of {} do not pair with the {} of the other run.", side.name,
                         counted(std::ssize(partner->calls), "call")),
             "Its layer N must be the run's call N, with an output of the same shape."});
  } else if (trace.calls.size() < partner->calls.size() || trace.outputs.size() < partner->outputs.size()) {
    log.ask({.name = fmt::format("what {} lacks of the other run: {} and {}", side.name,
                                 counted(std::ssize(partner->calls) - std::ssize(trace.calls), "call"),
                                 counted(std::ssize(partner->outputs) - std::ssize(trace.outputs), "returned tensor")),
             .excused = true});
  }
}

}  // namespace attnparity::inline runs
