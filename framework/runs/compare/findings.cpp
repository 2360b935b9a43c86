#include "framework/runs/compare/findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "framework/base/core/words.hpp"
#include "framework/record/layer_name.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/compare/propagation.hpp"
#include "framework/runs/compare/runs_record.hpp"
#include "framework/runs/tolerance/finding.hpp"

namespace attnparity::inline runs {
namespace {

using Words = std::vector<std::string>;

std::string joined(const Words& sentences) { return fmt::format("{}", fmt::join(sentences, " ")); }

/// The questions, over one report.
class Answers {
 public:
  Answers(const Report& report, const ModelRecord& model, bool is_all_promoted)
      : report_(report), model_(model), is_all_promoted_(is_all_promoted) {}

  std::optional<Finding> noise() const {
    Words sentences;
    for (const ImplementationRecord& record : model_.implementations) {
      if (!always_passed(record.name)) sentences.push_back(shortfall(record));
    }
    const Words good =
        names_where([&](const auto& record) { return always_passed(record.name) && has_calls(record.name); });
    const std::string& difference = model_.runs.value().difference;
    if (!difference.empty()) sentences.insert(sentences.begin(), difference);
    sentences.insert(sentences.begin(), noise_verdict());
    if (difference.empty() && is_all_promoted_ && !model_.runs->promoted.empty()) sentences.push_back(agreement());
    if (!good.empty() && !model_.layers.empty())
      sentences.push_back(fmt::format("In {}, each judged call is right for what it was given.", listed(good)));
    if (const auto& first = model_.runs->first_difference; first && !first->layer && !difference.empty()) {
      sentences.emplace_back(
          "No layer shows where: to narrow it, have each run return inner tensors by name, or one for each position.");
    }
    std::erase(sentences, "");
    return Finding{"Is the difference rounding noise?", joined(sentences)};
  }

  std::optional<Finding> logits() const {
    if (model_.logits.empty()) return std::nullopt;
    const LogitComparison& pair = most_telling_logits();
    Words sentences{
        expectation(pair),
        fmt::format("The logits of {} and {} differ by up to {:.2g}, and by {:.2g} on average; they rank the same "
                    "token first at {} of {}, and the mean KL divergence is {:.2g}.",
                    pair.a, pair.b, pair.max_abs, pair.mean_abs, percentage(pair.top1_agreement),
                    counted(pair.tokens, "position"), pair.mean_kl)};
    if (const auto& noise = model_.noise_logits) {
      sentences.push_back(
          fmt::format("Two runs that only round, as much as a fused kernel may, differ by up to {:.2g}, and by {:.2g} "
                      "on average.",
                      noise->max_abs, noise->mean_abs));
    }
    return Finding{"Is the difference in the logits expected?", joined(sentences)};
  }

  std::optional<Finding> gradients() const {
    if (model_.gradients.empty()) return std::nullopt;
    Words sentences{gradient_verdict()};
    const double exact = model_.gradients.front().norm;
    Words norms;
    for (const ModelGradients& pass : model_.gradients | std::views::drop(1)) {
      norms.push_back(fmt::format("{:+.2g}% with {}", 100 * (pass.norm / exact - 1), pass.name));
    }
    sentences.push_back(
        fmt::format("The gradient norm is {:.4g} in the fp64 model, and differs by {}.", exact, listed(norms)));
    return Finding{"Are the gradients right?", joined(sentences)};
  }

  std::optional<Finding> greedy() const {
    const Words decoded = names_where([](const auto& record) { return record.decoding_steps > 0; });
    if (decoded.empty()) return std::nullopt;
    if (model_.divergences.empty()) {
      const Index steps =
          std::ranges::max(model_.implementations, {}, &ImplementationRecord::decoding_steps).decoding_steps;
      return Finding{"Does greedy text differ?",
                     fmt::format("No: {}{} choose the same tokens for {}.", listed(decoded),
                                 decoded.size() == 1 ? " and the fp64 model" : "", counted(steps, "step"))};
    }
    const Divergence flip = std::ranges::min(model_.divergences, {}, [&](const Divergence& d) {
      return std::tuple(d.near_tie, !failed(d.a) && !failed(d.b), d.step);
    });
    return Finding{"Why does greedy text differ?", joined({cause_of(flip), describe_flip(flip)})};
  }

  std::optional<Finding> masks() const {
    Words sentences;
    Index probes = 0;
    for (const ImplementationRecord& record : model_.implementations) {
      probes += record.masks_probed;
      if (const auto& wrong = record.mask_misreading) {
        sentences.push_back(
            fmt::format("At {}, {} {}.", layer_name(wrong->layer, model_), record.name, describe_misreading(*wrong)));
      }
    }
    const auto& first = model_.runs.value().first_difference;
    if (first && first->tensor == "mask" && sentences.empty())
      return Finding{"Does each implementation read the mask alike?", "No. " + model_.runs->difference};
    if (probes == 0) return std::nullopt;
    sentences.insert(sentences.begin(), sentences.empty() ? "Yes." : "No.");
    const Words right =
        names_where([](const auto& record) { return record.masks_probed > 0 && !record.mask_misreading; });
    if (!right.empty()) {
      sentences.push_back(fmt::format("{} attended to exactly the keys that the model intends.", listed(right)));
    }
    return Finding{"Does each implementation read the mask alike?", joined(sentences)};
  }

  std::optional<Finding> repeats() const {
    const Words steady = names_where([](const auto& record) { return record.repeatable == true; });
    const Words varying = names_where([](const auto& record) { return record.repeatable == false; });
    if (steady.empty() && varying.empty()) return std::nullopt;
    return Finding{"Is a repeated run bit-identical?",
                   varying.empty() ? fmt::format("Yes, for {}.", listed(steady))
                                   : fmt::format("No: a second run of {} gave other {}.", listed(varying),
                                                 model_.logits.empty() ? "bits" : "logits")};
  }

 private:
  Words names_where(const auto& holds) const {
    Words names;
    for (const ImplementationRecord& record : model_.implementations) {
      if (holds(record)) names.push_back(record.name);
    }
    return names;
  }

  const Result* first_without_pass(const std::string& name) const {
    const auto found = std::ranges::find_if(report_.results, [&](const Result& result) {
      return result.backend == name && result.verdict != Verdict::pass;
    });
    return found == report_.results.end() ? nullptr : &*found;
  }

  bool always_passed(const std::string& name) const { return first_without_pass(name) == nullptr; }

  bool has_calls(const std::string& name) const {
    return std::ranges::any_of(report_.results,
                               [&](const Result& result) { return result.backend == name && !is_of_a_run(result); });
  }

  /// Whether some runs compute other outputs, though none of them is to blame.
  bool differ() const {
    return std::ranges::any_of(report_.results, [](const Result& result) {
      return is_of_a_run(result) && !is_of_gradients(result) && is_failure(result);
    });
  }

  std::string agreement() const {
    const PromotedPair widest = std::ranges::max(model_.runs.value().promoted, {}, &PromotedPair::output_rel_l2);
    if (widest.output_limit == 0 || widest.output_rel_l2 > widest.output_limit) return "";
    return fmt::format("With the rounding taken out, {} and {} differ by {:.1g}; a bug would show from {:.1g}.",
                       widest.a, widest.b, widest.output_rel_l2, widest.output_limit);
  }

  // These two are of the forward pass, which alone makes the logits.

  bool passed(const std::string& name) const {
    return std::ranges::all_of(report_.results, [&](const Result& result) {
      return result.backend != name || is_of_gradients(result) || result.verdict == Verdict::pass;
    });
  }

  bool failed(const std::string& name) const {
    return std::ranges::any_of(report_.results, [&](const Result& result) {
      return result.backend == name && !is_of_gradients(result) && is_failure(result);
    });
  }

  std::string noise_verdict() const {
    const auto all = [&](const auto& holds) { return names_where(holds).size() == model_.implementations.size(); };
    if (overall_verdict(report_) == Verdict::fail) return "No.";
    if (overall_verdict(report_) == Verdict::pass) {
      return all([&](const auto& record) { return always_passed(record.name); }) ? "Yes."
                                                                                 : "Yes, as far as it could be judged.";
    }
    const bool outputs_passed =
        !report_.results.empty() && all([&](const auto& record) { return passed(record.name); });
    const bool doubts_gradient = std::ranges::any_of(report_.results, [](const Result& result) {
      return is_of_gradients(result) && result.verdict != Verdict::pass;
    });
    return outputs_passed && doubts_gradient ? "Yes for every output, but a gradient is in doubt." : "Cannot tell.";
  }

  std::string gradient_verdict() const {
    const Result* open = nullptr;
    for (const Result& result : report_.results | std::views::filter(is_of_gradients)) {
      if (is_failure(result) && is_of_a_run(result))
        return fmt::format("No, for {}. {}", result.backend, result.reason);
      if (is_failure(result)) {
        return fmt::format("No: {} of {} fails at {}.", result.tensor, result.backend,
                           layer_name(result.layer, model_));
      }
      if (open == nullptr && result.verdict != Verdict::pass) open = &result;
    }
    if (open != nullptr) {
      return fmt::format("None failed, but {} of {} could not be judged at {}.", open->tensor, open->backend,
                         layer_name(open->layer, model_));
    }
    if (overall_verdict(report_) == Verdict::fail) return "None failed, but the outputs did.";
    return "Yes: the weights' gradients, and the dq, dk and dv of each call that was seen, differ from fp64 by "
           "rounding alone.";
  }

  /// For an implementation that did not pass everywhere.
  std::string shortfall(const ImplementationRecord& record) const {
    if (const auto layer = record.first_bad_layer) {
      return fmt::format("The first bad layer of {} is {}{}.", record.name, layer_name(*layer, model_),
                         record.first_bad_step ? fmt::format(", at step {} of decoding", *record.first_bad_step) : "");
    }
    const Result& result = *first_without_pass(record.name);
    if (is_of_a_run(result)) return "";
    if (result.verdict == Verdict::unsupported) return fmt::format("{} could not run everything.", record.name);
    return fmt::format("At {}, a bug in {}{} could not be told from rounding.", layer_name(result.layer, model_),
                       is_of_gradients(result) ? result.tensor.name() + " of " : "", record.name);
  }

  /// One with a failing implementation if there is one; else two implementations, and the two furthest apart.
  const LogitComparison& most_telling_logits() const {
    return *std::ranges::max_element(model_.logits, {}, [&](const LogitComparison& pair) {
      return std::tuple(failed(pair.a) || failed(pair.b), pair.b != exact_name, pair.mean_abs);
    });
  }

  std::string expectation(const LogitComparison& pair) const {
    const std::string& a = pair.a;
    const std::string& b = pair.b;
    if (failed(a) || failed(b))
      return fmt::format("No: {} is wrong by more than rounding explains.", failed(a) ? a : b);
    if (!std::isfinite(pair.max_abs)) return "No: some logits are NaN or infinite, though no attention call failed.";
    if (differ()) return "No: the runs are not the same function.";
    if (passed(a) && passed(b))
      return "Yes: every attention call passed, so it is rounding, carried through the layers.";
    return fmt::format("Cannot tell: not every call of {} could be judged.", passed(a) ? b : a);
  }

  std::string cause_of(const Divergence& flip) const {
    if (failed(flip.a) || failed(flip.b)) {
      return fmt::format("{} {} has a bug.", flip.near_tie ? "It is a near tie, but" : "It is not a near tie, and",
                         failed(flip.a) ? flip.a : flip.b);
    }
    if (flip.near_tie) return "It is a near tie, which rounding alone can flip.";
    return "It is not a near tie, though no attention call failed: look outside attention.";
  }

  static std::string describe_flip(const Divergence& flip) {
    const auto token = [](Index id, const std::string& text) {
      return text.empty() ? fmt::format("token {}", id) : fmt::format("\"{}\" ({})", text, id);
    };
    return fmt::format(
        "At step {} of sequence {}, {} chooses {} and {} chooses {}. In the fp64 model their logits are {:.2g} apart, "
        "and rounding can move that margin by {:.2g}.{}",
        flip.step, flip.sequence, flip.a, token(flip.token_a, flip.text_a), flip.b, token(flip.token_b, flip.text_b),
        std::abs(flip.margin), flip.noise,
        !flip.near_tie && std::abs(flip.margin) <= flip.noise ? " But a third token leads there by more." : "");
  }

  const Report& report_;
  const ModelRecord& model_;
  bool is_all_promoted_;
};

bool have_same_bits(const Trace& a, const Trace& b) {
  return std::ranges::equal(a.outputs, b.outputs, bit_identical, &NamedOutput::value, &NamedOutput::value);
}

std::optional<Finding> bits(const RunComparison& comparison, const Report& report) {
  const std::vector<const RunSide*> sides = comparison.sides();
  const auto all_same = [&](std::optional<Trace> RunSide::* trace) {
    return std::ranges::all_of(
        sides, [&](const RunSide* side) { return have_same_bits(*(side->*trace), *(sides[0]->*trace)); });
  };
  const bool can_tell = std::ranges::all_of(sides, [](const RunSide* side) { return side->rounded.has_value(); });
  if (sides.size() < 2 || !can_tell || overall_verdict(report) == Verdict::fail) return std::nullopt;
  const char* const question = "Can the runs give the same bits?";
  if (all_same(&RunSide::real)) return Finding{question, "They do."};
  return Finding{question,
                 all_same(&RunSide::rounded)
                     ? "Yes, inside `with ap.aligned():`, which sends every attention call through one backend."
                     : "Not by `ap.aligned()` alone: they also round differently outside the calls that it sees."};
}

}  // namespace

void add_findings(const RunComparison& comparison, Report& report) {
  complete_runs_record(comparison, report);
  const Answers answers(report, *report.model, std::ranges::all_of(comparison.sides(), [](const RunSide* side) {
                          return side->promoted.has_value();
                        }));
  const auto tolerance = report.tolerances.empty() || overall_verdict(report) == Verdict::fail
                             ? std::nullopt
                             : std::optional(tolerance_finding(report));
  for (const auto& finding : {answers.noise(), answers.logits(), answers.gradients(), answers.greedy(), answers.masks(),
                              tolerance, bits(comparison, report), answers.repeats()}) {
    if (finding) report.findings.push_back(*finding);
  }
}

std::string describe_misreading(const MaskMisreading& misreading) {
  Words clauses;
  if (misreading.extra_pairs > 0) {
    clauses.push_back(
        fmt::format("attends to {} that the model hides", counted(misreading.extra_pairs, "query-key pair")));
  }
  if (misreading.missing_pairs > 0) {
    clauses.push_back(
        fmt::format("ignores {} that the model shows", counted(misreading.missing_pairs, "query-key pair")));
  }
  const auto [b, h, q_idx, kv_idx] = misreading.first_pair;
  return fmt::format("{}; the first is query {} and key {}, in sequence {} and head {}", listed(clauses), q_idx, kv_idx,
                     b, h);
}

}  // namespace attnparity::inline runs
