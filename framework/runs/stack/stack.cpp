#include "framework/runs/stack/stack.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/noise.hpp"
#include "framework/record/outcome.hpp"
#include "framework/runs/check/live_rows.hpp"
#include "framework/runs/stack/decoder.hpp"
#include "framework/runs/stack/propagated.hpp"

namespace attnparity::inline runs {
namespace {

bool same_inputs(const Problem& a, const Problem& b) {
  return bit_identical(a.q(), b.q()) && bit_identical(a.k(), b.k()) && bit_identical(a.v(), b.v());
}

/// Kernels differ by convention in rows that see no key. A model ignores such rows, so the stack sets them to 0.
Tensor without_empty_rows(const Tensor& out, const Tensor& exact_lse) {
  return with_rows_zeroed(out, [&](Index b, Index h, Index i) { return exact_lse.at({b, h, i}) == -infinity; });
}

Tensor draw_dout(const Problem& problem, const Tensor& exact_lse, const Random& random) {
  const Dims dims = problem.shape().out_dims();
  std::vector<double> values(element_count(dims));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = random.normal(i);
  return without_empty_rows(Tensor::from_values(problem.dtype(), dims, values), exact_lse);
}

double error_against(const Outputs& truth, const Tensor& out) { return measure_mismatch(out, truth.out).rel_l2; }

/// A backend's own stack, in propagated mode.
struct Track {
  Backend* backend;
  std::optional<Residual> residual;  ///< Nothing once the backend has dropped out.
  Curve curve;
};

class StackRun {
 public:
  StackRun(const StackSpec& spec, const Comparison& comparison, const OracleFactory& make_oracle, Report& report)
      : comparison_(comparison),
        make_oracle_(make_oracle),
        report_(report),
        noise_random_(spec.random.stream("noise")),
        decoder_(spec.pattern, spec.random.stream("decoder")),
        exact_(decoder_.embed(DType::fp64)),
        rounded_once_(decoder_.embed(spec.pattern.dtype())),
        noisy_(noisy_runs, rounded_once_) {
    for (Backend* backend : comparison.backends) {
      tracks_.push_back({backend, rounded_once_, {.backend = backend->name(), .rel_l2 = {}}});
    }
    if (spec.pattern.dout()) dout_random_ = spec.random.stream("dout");
    if (comparison.tolerances) tolerances_.emplace(comparison.case_name, *comparison.tolerances);
  }

  void run_layer(Index layer) {
    decoder_.load_layer(layer);
    const Outputs truth = make_oracle_(decoder_.attention_problem(exact_))->exact();
    decoder_.finish_layer(exact_, truth.out);

    const Problem shared = decoder_.attention_problem(rounded_once_);
    const auto oracle = make_oracle_(
        dout_random_ ? shared.with_dout(draw_dout(shared, *truth.lse, dout_random_->stream(layer))) : shared);
    const std::vector<Trial> trials = compare_isolated(comparison_, *oracle, layer, report_);
    const Tensor rounded = oracle->exact().out.to(shared.dtype());
    decoder_.finish_layer(rounded_once_, rounded);
    const std::vector<Tensor> noisy = advance_noisy(layer);
    noise_.push_back({error_against(truth, rounded), {}});
    for (const Tensor& out : noisy) noise_.back().noisy.push_back(error_against(truth, out));

    std::vector<std::optional<Tensor>> outs(tracks_.size());
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      if (tracks_[i].residual) outs[i] = advance(tracks_[i], layer, shared, trials[i], truth);
    }
    add_pairs(comparison_, outs, layer, Mode::propagated, report_);
    if (tolerances_) tolerances_->add_layer(operands_of(comparison_, outs, shared), truth, noisy);
  }

  void add_propagated_tolerances() {
    if (tolerances_) tolerances_->finish(noise_, noise_band(noise_), report_);
  }

  Amplification amplification() {
    const StackPrediction truth = decoder_.predict(exact_);
    NoiseBand band = noise_band(noise_);
    Amplification result;
    for (Track& track : tracks_) {
      if (!track.curve.rel_l2.empty()) result.curves.push_back(finished_curve(track, truth, band));
    }
    result.case_name = comparison_.case_name;
    result.band_low = std::move(band.low);
    result.band_high = std::move(band.high);
    result.noise_stacks = noisy_runs;
    result.reference_loss = truth.loss;
    for (const Residual& residual : noisy_) {
      const double difference = std::abs(decoder_.predict(residual).loss - truth.loss);
      result.band_loss_difference = std::max(result.band_loss_difference, difference);
    }
    return result;
  }

  const std::vector<double>& noise_mismatch_fractions() const { return noise_mismatch_fractions_; }

 private:
  /// Returns each noisy stack's attention output.
  std::vector<Tensor> advance_noisy(Index layer) {
    std::vector<Tensor> outs;
    for (Residual& residual : noisy_) {
      const Random random = noise_random_.stream(layer).stream(std::ssize(outs));
      outs.push_back(noisy_attention(decoder_.attention_problem(residual), make_oracle_, random));
      decoder_.finish_layer(residual, outs.back());
    }
    noise_mismatch_fractions_.push_back(measure_mismatch(outs[0], outs[1], comparison_.closeness).mismatch_fraction);
    return outs;
  }

  /// Takes a backend's own stack through a layer, and returns its attention output, unless it drops out.
  std::optional<Tensor> advance(Track& track, Index layer, const Problem& shared, const Trial& isolated,
                                const Outputs& truth) {
    const Problem own = decoder_.attention_problem(*track.residual);
    const bool reused = same_inputs(own, shared);
    const Attempt call = reused ? isolated.attempt : attempt(*track.backend, own);
    if (!reused && std::ranges::none_of(isolated.results, is_failure)) report_failure(call, track, own, layer);
    if (call.outputs) {
      Tensor out = without_empty_rows(call.outputs->out, *truth.lse);
      track.curve.rel_l2.push_back(error_against(truth, out));
      if (std::isfinite(track.curve.rel_l2.back())) {
        decoder_.finish_layer(*track.residual, out);
        return out;
      }
    }
    track.residual.reset();
    if (!track.curve.rel_l2.empty()) {
      report_.notes.push_back(fmt::format("The propagated stack of {} ends at layer {}: {}", track.backend->name(),
                                          layer, call.outputs ? "its output is not finite." : call.reason));
    }
    return std::nullopt;
  }

  /// A failure on a backend's own inputs counts even though the shared inputs did not show it.
  void report_failure(const Attempt& call, const Track& track, const Problem& own, Index layer) {
    for (Result& result : judge_attempt(call, *track.backend, *make_oracle_(own), {comparison_.case_name, layer})) {
      if (!is_failure(result)) continue;
      result.reason = "On the inputs of its own propagated stack: " + result.reason;
      report_.results.push_back(std::move(result));
    }
  }

  Curve finished_curve(const Track& track, const StackPrediction& truth, const NoiseBand& band) {
    Curve curve = track.curve;
    for (Index layer = 0; layer < std::ssize(curve.rel_l2) && !curve.leaves_band_at; ++layer) {
      if (!(curve.rel_l2[layer] <= band.high[layer])) curve.leaves_band_at = layer;
    }
    curve.loss = curve.logits_rel_l2 = std::numeric_limits<double>::quiet_NaN();
    if (track.residual) {
      const StackPrediction prediction = decoder_.predict(*track.residual);
      curve.logits_rel_l2 = measure_mismatch(prediction.logits, truth.logits).rel_l2;
      curve.loss = prediction.loss;
    }
    return curve;
  }

  const Comparison& comparison_;
  const OracleFactory& make_oracle_;
  Report& report_;
  Random noise_random_;
  std::optional<Random> dout_random_;  ///< Nothing where gradients are not judged.
  Decoder decoder_;
  Residual exact_;
  Residual rounded_once_;
  std::vector<Residual> noisy_;
  std::vector<Track> tracks_;
  std::vector<NoiseSample> noise_;
  std::vector<double> noise_mismatch_fractions_;
  std::optional<PropagatedTolerances> tolerances_;
};

}  // namespace

std::vector<double> run_stack(const StackSpec& spec, const Comparison& comparison, const OracleFactory& make_oracle,
                              Report& report, const Progress& progress) {
  if (spec.layers < 1) throw InputError(fmt::format("layers must be at least 1, got {}", spec.layers));
  StackRun run(spec, comparison, make_oracle, report);
  for (Index layer = 0; layer < spec.layers; ++layer) {
    progress(fmt::format("layer {}", layer), layer, spec.layers);
    run.run_layer(layer);
  }
  report.amplifications.push_back(run.amplification());
  run.add_propagated_tolerances();
  progress("done", spec.layers, spec.layers);
  return run.noise_mismatch_fractions();
}

double stack_memory_bytes(const Shape& shape, Index backends) {
  return Decoder::memory_bytes(shape, 2 + noisy_runs + backends);
}

}  // namespace attnparity::inline runs
