#include "framework/model/propagation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "framework/core/error.hpp"
#include "framework/harness/comparison.hpp"
#include "framework/model/logits.hpp"

namespace attnparity {
namespace {

LogitComparison named(LogitComparison logits, std::string a, std::string b) {
  logits.a = std::move(a);
  logits.b = std::move(b);
  return logits;
}

/// measure_mismatch would hold both tensors as doubles, and logits are the largest tensors of a pass.
double relative_l2(const Tensor& logits, const Tensor& exact) {
  std::vector<double> got(exact.size(1));
  std::vector<double> wanted(exact.size(1));
  double error2 = 0;
  double norm2 = 0;
  for (Index token = 0; token < exact.size(0); ++token) {
    logits.read({token}, got);
    exact.read({token}, wanted);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (got[i] != wanted[i]) error2 += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      if (std::isfinite(wanted[i])) norm2 += wanted[i] * wanted[i];
    }
  }
  return error2 == 0 ? 0 : std::sqrt(error2 / norm2);
}

}  // namespace

std::vector<double> Propagation::errors_of(const ForwardPass& pass) const {
  if (pass.attention.size() != exact_.attention.size()) {
    throw InputError(fmt::format("the model made {} attention calls in fp64 and {} in another pass",
                                 exact_.attention.size(), pass.attention.size()));
  }
  if (pass.logits.rank() != 2 || pass.logits.shape() != exact_.logits.shape()) {
    throw InputError(fmt::format("every pass must end in logits of one shape [tokens, candidates], got {} and {}",
                                 format_dims(exact_.logits.shape()), format_dims(pass.logits.shape())));
  }
  std::vector<double> errors(pass.attention.size());
  std::ranges::transform(pass.attention, exact_.attention, errors.begin(),
                         [](const Tensor& out, const Tensor& exact) { return measure_mismatch(out, exact).rel_l2; });
  return errors;
}

double Propagation::loss_of(const ForwardPass& pass) const {
  return head_.targets ? cross_entropy(pass.logits, *head_.targets) : std::numeric_limits<double>::quiet_NaN();
}

void Propagation::add_rounded(const ForwardPass& pass) {
  const std::vector<double> errors = errors_of(pass);
  for (std::size_t layer = 0; layer < errors.size(); ++layer) noise_[layer].rounded_once = errors[layer];
}

void Propagation::add_noisy(const ForwardPass& pass) {
  const std::vector<double> errors = errors_of(pass);
  for (std::size_t layer = 0; layer < errors.size(); ++layer) noise_[layer].noisy.push_back(errors[layer]);
  noise_loss_difference_ = std::max(std::abs(loss_of(pass) - exact_loss_), noise_loss_difference_);
  if (!head_.gives_logits || noise_logits_) return;
  if (const auto first = std::exchange(first_noisy_logits_, std::nullopt)) {
    noise_logits_ = named(compare_logits(*first, pass.logits), "rounding", "rounding");
  } else {
    first_noisy_logits_ = pass.logits;
  }
}

void Propagation::add_run(const std::string& name, ForwardPass pass, const Tensor& repeated_logits) {
  Curve curve{.backend = name,
              .rel_l2 = errors_of(pass),
              .logits_rel_l2 = relative_l2(pass.logits, exact_.logits),
              .loss = loss_of(pass)};
  const bool repeatable = bit_identical(pass.logits, repeated_logits);
  runs_.push_back({name, std::move(pass), std::move(curve), repeatable});
}

Amplification Propagation::amplification(const std::string& case_name) const {
  const Index passes = noise_.empty() ? 0 : std::ssize(noise_.front().noisy);
  const NoiseBand band = passes < 2 ? NoiseBand{} : noise_band(noise_);
  std::vector<Curve> curves;
  for (const Run& run : runs_) {
    Curve& curve = curves.emplace_back(run.curve);
    const auto above = std::ranges::mismatch(curve.rel_l2, band.high, std::less_equal{}).in2;
    if (above != band.high.end()) curve.leaves_band_at = above - band.high.begin();
  }
  return {.case_name = case_name,
          .curves = std::move(curves),
          .band_low = band.low,
          .band_high = band.high,
          .noise_stacks = passes,
          .reference_loss = exact_loss_,
          .band_loss_difference = noise_loss_difference_};
}

std::vector<LogitComparison> Propagation::logit_comparisons() const {
  std::vector<LogitComparison> comparisons;
  for (auto a = runs_.begin(); a != runs_.end(); ++a) {
    for (auto b = a + 1; b != runs_.end(); ++b) {
      comparisons.push_back(named(compare_logits(a->pass.logits, b->pass.logits), a->name, b->name));
    }
  }
  for (const Run& run : runs_) {
    comparisons.push_back(named(compare_logits(run.pass.logits, exact_.logits), run.name, exact_name));
  }
  return comparisons;
}

void Propagation::add_to(Report& report, ModelRecord& model, const Closeness& closeness) const {
  report.amplifications.push_back(amplification(model.name));
  for (Index layer = 0; layer < std::ssize(exact_.attention); ++layer) {
    std::vector<BackendOutput> outputs;
    outputs.reserve(runs_.size());
    for (const Run& run : runs_) outputs.push_back({run.name, run.pass.attention[layer]});
    add_pairs(outputs, closeness, model.name, layer, Mode::propagated, report);
  }
  for (ImplementationRecord& record : model.implementations) {
    const auto run = std::ranges::find(runs_, record.name, &Run::name);
    if (run == runs_.end()) continue;
    record.repeatable = run->repeatable;
    record.loss = run->curve.loss;
  }
  model.reference_loss = exact_loss_;
  model.noise_logits = noise_logits_;
  if (head_.gives_logits) model.logits = logit_comparisons();
}

}  // namespace attnparity
