#include "framework/runs/compare/conclusion.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/limits.hpp"
#include "framework/record/layer_name.hpp"
#include "framework/runs/tolerance/derive.hpp"

namespace attnparity::inline runs {
namespace {

RunsRecord& runs_of(CallLog& log) { return log.record().runs ? *log.record().runs : log.record().runs.emplace(); }

bool has_nan(const Trace& trace) {
  return std::ranges::any_of(trace.outputs,
                             [](const NamedOutput& each) { return distance(each.value, each.value) > 0; });
}

class Conclusion {
 public:
  Conclusion(const RunComparison& comparison, Returned returned, CallLog& log)
      : comparison_(comparison), returned_(returned), log_(log) {}

  void draw() {
    const RunSide& standard = standard_side(comparison_, log_);
    for (const RunSide* side : comparison_.sides()) {
      if (side != &standard) contrast(standard, *side);
    }
    for (const RunSide* side : comparison_.sides()) {
      if (!side->real->is_partial && !log_.has_failed(side->name)) hold_to_band(*side);
    }
  }

 private:
  Result result(const std::string& name, Verdict verdict, std::string reason) const {
    return run_result(log_, returned_, name, verdict, std::move(reason));
  }

  void contrast(const RunSide& a, const RunSide& b) {
    const Contrast found = comparison_.contrast(a, b);
    const std::string both = fmt::format("{} vs {}", a.name, b.name);
    if (returned_ == Returned::outputs) runs_of(log_).promoted.push_back(found.figures);
    if (found.is_blind) {
      log_.ask({Asked::Kind::run, both, fmt::format("Nothing of {} could be compared with {}.", b.name, a.name),
                "Their attention calls must pair up, or both must return floating-point tensors. Two runs that cannot "
                "be promoted need attention calls that can be seen."});
    } else if (found.difference && !(a.doubt + b.doubt).empty()) {
      log_.add(
          result(both, Verdict::inconclusive, found.difference->text + ' ' + (a.doubt.empty() ? b.doubt : a.doubt)));
    } else if (found.difference) {
      blame(a, b, found, both);
    } else if (found.without_effect) {
      log_.note(fmt::format("{}: two calls differ, with no effect on what the runs return. {}", both,
                            found.without_effect->text));
    } else if (found.coarse_constants) {
      log_.add(result(both, Verdict::inconclusive,
                      fmt::format("In fp64 they differ by {:.2g}, far more than their own rounding. The rounding of "
                                  "constants that only one of them reads {}: it may ruin RoPE's frequencies or an "
                                  "eps, or flip a near tie. Give both the same.",
                                  *found.coarse_constants,
                                  found.needed_constants ? "could explain it, and hide a bug" : "explains it")));
    } else if (found.has_only_integers) {
      log_.ask({.name = "any difference that changes none of the integers that the runs return", .excused = true});
    } else if (found.needed_constants) {
      log_.ask({.name = fmt::format("a difference of {} below {:.1g}, which the rounding of constants that only one of "
                                    "them reads could make",
                                    both, found.figures.output_limit),
                .excused = true});
    }
    if (!found.is_blind && !found.difference && !b.promoted && !log_.has_judged(b.name) &&
        returned_ == Returned::outputs) {
      log_.add(measured(result(b.name, Verdict::pass, ""),
                        {.rel_l2 = found.figures.output_rel_l2, .band = found.figures.output_limit / far_above}));
    }
    for (const RunSide* side : {&a, &b}) {
      if (!side->matched || returned_ != Returned::outputs) continue;
      log_.note(fmt::format("In fp64, {} was compared with its weights and other constants rounded as those of {} are.",
                            side->name, (side == &a ? b : a).name));
    }
    if (a.narrowest != b.narrowest && returned_ == Returned::outputs) {
      log_.note(fmt::format("{} computes in {} and {} in {}. Each is held to the rounding of its own type.", a.name,
                            dtype_name(a.narrowest), b.name, dtype_name(b.narrowest)));
    }
  }

  std::string fault_of(const RunSide& side, const FirstDifference& place) const {
    if (place.layer && comparison_.departs(side, *place.layer, log_.make_oracle()))
      return fmt::format("{} does not compute what it is asked there.", side.name);
    if (place.tensor == "mask" && !side.has_choices && side.promoted && lines_up(*side.real, *side.promoted) &&
        !side.keeps_mask(place.layer.value()))
      return fmt::format("{} makes another mask there in fp64 than in {}.", side.name, dtype_name(side.narrowest));
    return side.fault;
  }

  void blame(const RunSide& a, const RunSide& b, const Contrast& found, const std::string& both) {
    const auto& [place, text] = found.difference.value();
    offer_difference({place, fmt::format("{} and {} are not the same function. {}", a.name, b.name, text)}, log_);
    const auto fail = [&](const std::string& name, const std::string& why) {
      Result failure = result(name, Verdict::fail, text + ' ' + why);
      failure.layer = place.layer.value_or(0);
      // The promoted runs may not make a call that the real ones do.
      const bool has_figure = place.layer && *place.layer < std::ssize(found.figures.rel_l2);
      failure.stats.rel_l2 = has_figure ? found.figures.rel_l2[*place.layer] : found.figures.output_rel_l2;
      const double limit = has_figure ? found.figures.limits[*place.layer] : found.figures.output_limit;
      failure.stats.budget_used = failure.stats.rel_l2 > limit ? share_of(failure.stats.rel_l2, limit) : infinity;
      log_.add(std::move(failure));
    };
    bool is_blamed = false;
    for (const RunSide* side : {&a, &b}) {
      const std::string fault = log_.has_failed(side->name) ? "" : fault_of(*side, place);
      if (!fault.empty()) fail(side->name, fault);
      if (!fault.empty() && place.layer) log_.record_of(side->name).first_bad_layer = place.layer;
      is_blamed |= log_.has_failed(side->name);
    }
    if (!is_blamed) fail(both, "Nothing shows which of the two is meant.");
  }

  void hold_to_band(const RunSide& side) {
    const Excess real = comparison_.excess(side, *side.real);
    const Excess excess = side.alike && !has_nan(*side.real) ? comparison_.excess(side, *side.alike) : real;
    if (excess.is_far() || !side.wrong_choice.empty()) return add_excess(side, excess);
    if (real.is_far() && returned_ == Returned::outputs) {
      log_.note(fmt::format(
          "The real run of {} is far from its fp64 run. That vanishes once it makes the promoted run's choices at near "
          "ties, draws its random numbers, and gives 0 for rows that see no key. It is no bug, unless such rows are "
          "used.",
          side.name));
    }
    const bool is_spelled_out = side.promoted && std::ranges::all_of(side.promoted->calls, &TracedCall::is_spelled_out);
    if (is_spelled_out && comparison_.sides().size() > 1) {
      log_.settle(side.name, "Some calls' budgets are too wide to show much. Their code was compared in fp64 instead.");
    }
    if (!side.promoted || log_.has_judged(side.name) || returned_ != Returned::outputs) return;
    log_.add(measured(result(side.name, Verdict::pass, ""), excess));
  }

  static Result measured(Result result, const Excess& excess) {
    result.stats.rel_l2 = excess.rel_l2;
    result.stats.budget_used = share_of(excess.rel_l2, far_above * excess.band);
    return result;
  }

  void add_excess(const RunSide& side, const Excess& excess) {
    Result failure = measured(result(side.name, Verdict::fail, ""), excess);
    const std::string size =
        fmt::format("In {}, it is {:.2g} away from its fp64 run (relative L2), and the noise band ends at {:.2g}.",
                    excess.output, excess.rel_l2, excess.band);
    const bool is_attention = side.rounded && !comparison_.excess(side, *side.rounded).is_far();
    const std::optional<Index> layer = first_far_layer(side);
    const std::string from = layer ? ", from " + layer_name(*layer, side.truth().calls[*layer].name) + " on" : "";
    if (!excess.is_finite) {
      failure.reason = fmt::format("There is NaN or infinity in {}{}.", excess.output, from);
    } else if (!side.doubt.empty()) {
      failure.verdict = Verdict::inconclusive;
      failure.reason = size + ' ' + side.doubt;
    } else if (!side.wrong_choice.empty()) {
      failure.reason = side.wrong_choice;
    } else if (is_attention && std::ranges::any_of(side.real->calls, rounds_scores)) {
      failure.reason = fmt::format("Rounding that its profile allows ruins the result{}. {}", from, size);
      failure.causes = {
          {"low-precision-scores", fmt::format("It rounds its scores to {}, and these logits are too large for that. "
                                               "Keep q.k in fp32 until the softmax.",
                                               dtype_name(side.narrowest))}};
    } else if (is_attention) {
      failure.reason = fmt::format(
          "Its kernels or its compiled code lose the result{}, though no call that was seen fails. {}", from, size);
      // The band has no backward pass's rounding, and a few numbers are a poor sample of it.
      if (side.has_backward || (excess.elements < few_rows && !layer)) failure.verdict = Verdict::inconclusive;
    } else {
      failure.reason =
          fmt::format("Rounding outside the attention calls that were seen ruins the result{}. {}", from, size);
    }
    failure.layer = layer.value_or(0);
    if (failure.verdict == Verdict::fail) {
      offer_difference({{layer, layer ? "out" : "output"}, fmt::format("{}: {}", side.name, failure.reason)}, log_);
    }
    log_.add(std::move(failure));
  }

  static bool rounds_scores(const TracedCall& call) {
    return call.profile.has(Site::rounded_scores) && is_16_bit_float(call.problem.dtype());
  }

  std::optional<Index> first_far_layer(const RunSide& side) const {
    const RunSide& band = comparison_.band_side(side);
    if (!band.rounded) return std::nullopt;
    const std::vector<double>& got = comparison_.errors(*side.real, side.truth()).calls;
    const std::vector<double>& least = comparison_.errors(*band.rounded, band.truth()).calls;
    for (std::size_t i = 0; i < got.size() && got.size() == least.size(); ++i) {
      if (got[i] > far_above * least[i]) return i;
    }
    return std::nullopt;
  }

  const RunComparison& comparison_;
  Returned returned_;
  CallLog& log_;
};

}  // namespace

const RunSide& standard_side(const RunComparison& comparison, const CallLog& log) {
  return *std::ranges::min(comparison.sides(), {}, [&](const RunSide* side) {
    return std::tuple(side->real->is_partial, !side->promoted, log.has_failed(side->name) || !side->fault.empty());
  });
}

void conclude(const RunComparison& comparison, Returned returned, CallLog& log) {
  runs_of(log);
  if (!comparison.sides().empty()) Conclusion(comparison, returned, log).draw();
}

void offer_difference(const Difference& difference, CallLog& log) {
  RunsRecord& runs = runs_of(log);
  const auto rank = [](const FirstDifference& place) { return std::pair(!place.layer, place.layer); };
  if (runs.first_difference && rank(*runs.first_difference) <= rank(difference.place)) return;
  runs.first_difference = difference.place;
  runs.difference = difference.text;
}

Result run_result(const CallLog& log, Returned returned, const std::string& name, Verdict verdict, std::string reason) {
  constexpr std::array cases{"", ", gradients", ", decoding"};
  Result result;
  result.case_name = log.name() + cases[static_cast<std::size_t>(returned)];
  result.backend = name;
  result.device = "-";
  result.profile = "-";
  result.tensor = TensorId(returned == Returned::gradients ? "gradients" : "output");
  result.verdict = verdict;
  result.reason = std::move(reason);
  return result;
}

}  // namespace attnparity::inline runs
