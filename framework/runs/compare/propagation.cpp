#include "framework/runs/compare/propagation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/runs/check/comparison.hpp"
#include "framework/runs/compare/conclusion.hpp"
#include "framework/runs/compare/findings.hpp"
#include "framework/runs/stack/logits.hpp"

namespace attnparity::inline runs {
namespace {

double hypot_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0, [](double sum, double x) { return std::hypot(sum, x); });
}

/// The error that each run inherits, feeding its own next layer, against the standard's truth.
class Propagation {
 public:
  Propagation(const RunComparison& comparison, const CallLog& log, const Head& head, const Closeness& closeness)
      : comparison_(comparison),
        log_(log),
        head_(head),
        closeness_(closeness),
        standard_(standard_side(comparison, log)),
        band_(comparison.band_side(standard_)) {
    for (const RunSide* side : comparison.sides()) {
      if (lines_up(*side->real, standard_.truth()) && !side->real->calls.empty()) lined_up_.push_back(side);
    }
    if (band_.noisy.size() < 2 || !lines_up(*band_.rounded, standard_.truth())) return;
    for (const double error : layer_errors(*band_.rounded, band_.truth())) noise_.push_back({error, {}});
    for (const Trace& noisy : band_.noisy) {
      for (std::size_t i = 0; const double error : layer_errors(noisy, band_.truth()))
        noise_[i++].noisy.push_back(error);
    }
  }

  void add_to(Report& report) const {
    ModelRecord& model = report.model.value();
    if (!lined_up_.empty()) {
      model.layers.resize(standard_.truth().calls.size());
      std::ranges::transform(standard_.truth().calls, model.layers.begin(), &TracedCall::name);
      report.amplifications.push_back(amplification());
      for (const Mode mode : {Mode::isolated, Mode::propagated}) add_mismatches(mode, report);
      add_layer_tolerances(report);
    }
    for (ImplementationRecord& record : model.implementations) {
      for (const RunSide* side : comparison_.sides()) {
        if (side->name == record.name) record.loss = loss_of(*side->real);
      }
    }
    model.reference_loss = loss_of(standard_.truth());
    if (head_.gives_logits) add_logits(model);
  }

 private:
  std::vector<double> layer_errors(const Trace& trace, const Trace& truth) const {
    std::vector<double> errors = comparison_.errors(trace, truth).calls;
    std::ranges::transform(errors, comparison_.sizes(truth).calls, errors.begin(), relative);
    return errors;
  }

  double loss_of(const Trace& trace) const {
    return head_.targets ? cross_entropy(trace.outputs.at(0).value, *head_.targets) : no_figure;
  }

  Amplification amplification() const {
    const Trace& truth = standard_.truth();
    const NoiseBand band = noise_.empty() ? NoiseBand{} : noise_band(noise_);
    Amplification growth{.case_name = log_.name(),
                         .curves = {},
                         .band_low = band.low,
                         .band_high = band.high,
                         .noise_stacks = noise_.empty() ? 0 : std::ssize(band_.noisy),
                         .reference_loss = loss_of(truth)};
    for (const Trace& noisy : band_.noisy) {
      growth.band_loss_difference =
          std::max(growth.band_loss_difference, std::abs(loss_of(noisy) - growth.reference_loss));
    }
    for (const RunSide* side : lined_up_) {
      Curve curve{.backend = side->name,
                  .rel_l2 = layer_errors(*side->real, truth),
                  .logits_rel_l2 = no_figure,
                  .loss = loss_of(*side->real)};
      while (!curve.rel_l2.empty() && std::isnan(curve.rel_l2.back()))
        curve.rel_l2.pop_back();  // Beyond a dump's last.
      if (!truth.outputs.empty()) {
        curve.logits_rel_l2 =
            relative(comparison_.errors(*side->real, truth).outputs[0], comparison_.sizes(truth).outputs[0]);
      }
      const auto is_inside = [](double error, double top) { return !(error > top); };
      const auto [own, top] = std::ranges::mismatch(curve.rel_l2, band.high, is_inside);
      if (own != curve.rel_l2.end() && top != band.high.end()) curve.leaves_band_at = top - band.high.begin();
      growth.curves.push_back(std::move(curve));
    }
    return growth;
  }

  /// The sides that have such a call at `layer`, of one dtype if `dtype` is given.
  std::vector<Operand> operands(Index layer, Mode mode, std::optional<DType> dtype = {}) const {
    std::vector<Operand> found;
    for (const RunSide* side : lined_up_) {
      const TracedCall* call = side->real->call_at(layer);
      if (call == nullptr || (dtype && call->problem.dtype() != *dtype)) continue;
      found.push_back({side->name, {call->profile, call->out.dtype()}, call->out});
      if (mode == Mode::propagated) continue;
      found.back().out = side->isolated.contains(layer) ? std::optional(side->isolated.at(layer)) : std::nullopt;
    }
    return found;
  }

  void add_mismatches(Mode mode, Report& report) const {
    for (Index layer = 0; layer < std::ssize(standard_.truth().calls); ++layer) {
      std::vector<BackendOutput> outputs;
      for (const Operand& side : operands(layer, mode)) {
        if (side.out) outputs.push_back({side.name, *side.out});
      }
      add_pairs(outputs, closeness_, log_.name(), layer, mode, report);
    }
  }

  void add_layer_tolerances(Report& report) const {
    const RunSide& first = *comparison_.sides().front();
    if (&first != lined_up_.front() || first.real->is_partial) return;
    const ToleranceOptions options{.pairs_only = true, .without_outputs = true};
    PropagatedTolerances propagated(log_.name(), options);
    const bool has_noise =
        !noise_.empty() && band_.narrowest == first.narrowest &&
        std::ranges::all_of(band_.noisy, [&](const Trace& noisy) { return lines_up(noisy, band_.truth()); });
    for (const TracedCall& call : first.real->calls) {
      const DType dtype = call.problem.dtype();
      add_tolerances(operands(call.layer, Mode::isolated, dtype), *log_.make_oracle()(call.problem),
                     {log_.name(), call.layer}, options, report);
      if (!has_noise) continue;
      std::vector<Tensor> noisy;
      noisy.reserve(band_.noisy.size());
      for (const Trace& trace : band_.noisy) noisy.push_back(trace.calls[call.layer].out);
      const Outputs truth{band_.truth().calls[call.layer].out,
                          Tensor::zeros(DType::fp64, call.problem.shape().lse_dims())};
      propagated.add_layer(operands(call.layer, Mode::propagated, dtype), truth, noisy);
    }
    if (has_noise) propagated.finish(noise_, noise_band(noise_), report);
  }

  void add_logits(ModelRecord& model) const {
    const auto compared = [](const std::string& a, const Trace& x, const std::string& b, const Trace& y) {
      LogitComparison logits = compare_logits(x.outputs.at(0).value, y.outputs.at(0).value);
      logits.a = a;
      logits.b = b;
      return logits;
    };
    const std::vector<const RunSide*> sides = comparison_.sides();
    for (auto a = sides.begin(); a != sides.end(); ++a) {
      for (auto b = a + 1; b != sides.end(); ++b)
        model.logits.push_back(compared((*a)->name, *(*a)->real, (*b)->name, *(*b)->real));
    }
    for (const RunSide* side : sides)
      model.logits.push_back(compared(side->name, *side->real, exact_name, standard_.truth()));
    if (band_.noisy.size() > 1) model.noise_logits = compared("rounding", band_.noisy[0], "rounding", band_.noisy[1]);
  }

  const RunComparison& comparison_;
  const CallLog& log_;
  const Head& head_;
  Closeness closeness_;
  const RunSide& standard_;
  const RunSide& band_;
  std::vector<const RunSide*> lined_up_;
  std::vector<NoiseSample> noise_;
};

ModelGradients gradients_of(const RunComparison& comparison, std::string name, const Trace& trace, const Trace& truth) {
  ModelGradients row{
      std::move(name), hypot_of(comparison.sizes(trace).outputs),
      relative(hypot_of(comparison.errors(trace, truth).outputs), hypot_of(comparison.sizes(truth).outputs))};
  if (!lines_up(trace, truth)) return row;
  for (const TracedCall& call : trace.calls) {
    const std::vector<Tensor>& exact = truth.calls[call.layer].gradients;
    std::array<double, 3> errors{};
    double norm = 0;
    for (std::size_t i = 0; i < std::min(exact.size(), call.gradients.size()); ++i) {
      errors[i] = relative(distance(call.gradients[i], exact[i]), magnitude(exact[i]));
      norm = std::hypot(norm, magnitude(call.gradients[i]));
    }
    row.layers.push_back({norm, errors[0], errors[1], errors[2]});
  }
  return row;
}

}  // namespace

Report report_on_runs(const RunComparison& comparison, const CallLog& log, const Head& head,
                      const Closeness& closeness) {
  Report report = log.report();
  if (!comparison.sides().empty()) Propagation(comparison, log, head, closeness).add_to(report);
  add_findings(comparison, report);
  return report;
}

std::vector<ModelGradients> gradient_rows(const RunComparison& comparison, const CallLog& log) {
  if (comparison.sides().empty()) return {};
  const RunSide& standard = standard_side(comparison, log);
  const Trace& truth = standard.truth();
  std::vector rows{gradients_of(comparison, exact_name, truth, truth)};
  if (standard.rounded) rows.push_back(gradients_of(comparison, "rounded once", *standard.rounded, truth));
  for (const RunSide* side : comparison.sides())
    rows.push_back(gradients_of(comparison, side->name, *side->real, truth));
  return rows;
}

}  // namespace attnparity::inline runs
