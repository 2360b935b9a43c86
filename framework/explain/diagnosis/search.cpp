#include "framework/explain/diagnosis/search.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "framework/explain/diagnosis/sample.hpp"
#include "framework/explain/diagnosis/sub_problem.hpp"
#include "framework/judge/limits.hpp"

namespace attnparity::inline explain {
namespace {

Edit within_lengths(Edit edit) {
  return [edit = std::move(edit)](RowCall& call) {
    edit(call);
    call.hide_padding();
  };
}

}  // namespace

Search::Search(const Failure& failed, const Symptoms& seen)
    : failure(failed),
      symptoms(seen),
      problem(failed.problem()),
      shape(failed.shape()),
      reader(problem, failed.outputs),
      effort(failed),
      rows_(read_sample(failed, seen, reader)),
      screen_(choose_screen(rows_, seen.faint())) {}

double Search::noise_limit() const {
  return Limits(failure.options.alpha, std::ssize(rows_)).energy(static_cast<double>(shape.value_dim));
}

void Search::assume(std::optional<Guess> fault) {
  keeps_closest_ = true;
  closest_.clear();
  least_judged_ = infinity;
  if (!fault && !assumed_) return;
  assumed_ = std::move(fault);
  key_runs.clear();
  fitted_suspects_ = 0;
  const double noise = noise_limit();
  effort.spend(static_cast<double>(rows_.size()));
  double worst = 0;
  for (WeighedRow& row : rows_) {
    edited_ = row.call;
    if (assumed_) assumed_->edit(edited_);
    row.baseline = misfit_.of(row, edited_);
    row.wrong = row.baseline > noise;
    worst = std::max(worst, row.baseline);
  }
  screen_ = choose_screen(rows_, std::sqrt(worst / noise) < Symptoms::faint_share);
}

std::vector<WeighedRow> Search::suspects() const {
  std::vector<WeighedRow> found;
  for (const WeighedRow* row : screen_) {
    if (row->call.got_finite() && (row->wrong || !screen_[0]->wrong)) found.push_back(*row);
  }
  for (WeighedRow& row : found) {
    if (assumed_ && assumed_->hypothesis->stage < Hypothesis::Stage::tiling) assumed_->edit(row.call);
  }
  return found;
}

bool Search::fit_keys() {
  std::vector<WeighedRow> rows = suspects();
  if (std::exchange(fitted_suspects_, rows.size()) == rows.size()) return false;
  key_runs = fit_key_runs(std::move(rows), effort);
  return true;
}

/// Puts the row with the guess and the assumed fault in `edited_`. Returns whether the guess changed it.
bool Search::apply(const Guess& guess, const RowCall& call) {
  const auto order = [](const Guess& fault) { return std::pair(fault.hypothesis->stage, fault.hypothesis); };
  const auto edit = [&](const Guess& fault) {  // After a swap of axes, the call's positions mean nothing.
    if (edited_.key_count() == shape.kv_len) fault.edit(edited_);
  };
  edited_ = call;
  if (assumed_ && order(*assumed_) < order(guess)) {
    edit(*assumed_);
    const RowCall before = edited_;
    edit(guess);
    return edited_ != before;
  }
  edit(guess);
  const bool changed = edited_ != call;
  if (assumed_) edit(*assumed_);
  return changed;
}

double Search::left_by(const Guess& guess, const WeighedRow& row) {
  effort.spend(1);
  if (!apply(guess, row.call)) return row.baseline;
  const double misfit = misfit_.of(row, edited_);
  if (!confined || row.wrong || misfit < row.baseline) return misfit;
  edited_ = row.call;
  return row.baseline;
}

double Search::fit(const Parametrised& edit, std::span<const double> starts) {
  // Over the first rows of the screen, or until the sum of their squares, which it returns, reaches `limit`.
  const auto residuals_at = [&](double x, std::vector<double>& residuals, std::size_t rows, double limit) {
    const Guess guess{hypothesis_, {}, within_lengths([&](RowCall& call) { edit(call, x); }), Proof::judge};
    residuals.clear();
    for (std::size_t i = 0; i < std::min(rows, screen_.size()) && sum_of_squares(residuals) < limit; ++i) {
      if (!screen_[i]->call.got_finite()) continue;
      effort.spend(1);
      apply(guess, screen_[i]->call);
      misfit_.of(*screen_[i], edited_);
      std::ranges::copy(misfit_.residuals, std::back_inserter(residuals));
    }
    return sum_of_squares(residuals);
  };
  // A start need only lie in the right valley, which 3 rows show. Beyond a step of 2, a slope says nothing.
  std::vector<double> residuals;
  std::vector<double> moved;
  double x = starts[0];
  double best = infinity;
  for (const double start : starts) {
    if (const double misfit = residuals_at(start, residuals, 3, best); misfit < best)
      std::tie(x, best) = std::pair(start, misfit);
  }
  // Far above the noise of a prediction, and far below any curvature.
  const double nudge = is_16_bit_float(problem.dtype()) ? 0x1p-10 : std::cbrt(fp64_format.epsilon);
  const std::size_t rows = symptoms.faint() ? screen_.size() : screen_.size() / 2 + 1;
  best = residuals_at(x, residuals, rows, infinity);
  while (std::isfinite(best) && std::isfinite(residuals_at(x + nudge, moved, rows, infinity))) {
    std::ranges::transform(moved, residuals, moved.begin(), std::minus{});
    const double along = std::transform_reduce(moved.begin(), moved.end(), residuals.begin(), 0.0);
    double step = std::clamp(-nudge * along / sum_of_squares(moved), -2.0, 2.0);
    double next = residuals_at(x + step, residuals, rows, best);
    if (!(next < best)) next = residuals_at(x + (step /= 4), residuals, rows, best);
    if (!(next < best)) break;
    x += step;
    if (!clearly_better(next, std::exchange(best, next), rows)) break;
  }
  return x;
}

/// A likelihood ratio of five standard deviations, with the noise estimated from what is left.
bool Search::clearly_better(double misfit, double other, std::size_t rows) const {
  return misfit * (1 + std::min(5.0 * 5 / static_cast<double>(rows * shape.value_dim), 1.0)) < other;
}

/// This only spares the judge hopeless cases. What is left must be within twice the noise, or else half the size of
/// the error and at most 100 times the noise, which is known only for the reference. A replay must halve the energy.
bool Search::may_be_noise(const Guess& guess, double misfit, double baseline, std::size_t rows) const {
  const auto noise = static_cast<double>(rows * shape.value_dim);
  const double reach = guess.proof == Proof::replay ? baseline / 2 : std::min(baseline / 4, 100 * 100 * noise);
  return misfit <= std::max(2 * noise, reach) && misfit < Misfit::gross;
}

/// Sets the guess's misfit and gain, and returns whether it may be the cause.
bool Search::screen(Guess& guess) {
  const auto noise = static_cast<double>(shape.value_dim);
  double baseline = 0;
  for (const WeighedRow* row : screen_) baseline += row->baseline;
  guess.misfit = guess.gain = 0;
  Index changed = 0;
  for (const WeighedRow* row : screen_) {
    const double own = left_by(guess, *row);
    guess.misfit += own;
    guess.gain += std::log((noise + row->baseline) / (noise + own)) / static_cast<double>(screen_.size());
    changed += own != row->baseline ? 1 : 0;
    const bool may_be_close = keeps_closest_ && (guess.gain > 0 || changed < 2);
    // An error of the noise's own energy doubles a row's misfit, which chance does not.
    const bool harms = own > 2 * (noise + row->baseline) && guess.gain < 0;
    if (!may_be_close && (harms || !may_be_noise(guess, guess.misfit, baseline, screen_.size()))) return false;
  }
  return guess.misfit < baseline && may_be_noise(guess, guess.misfit, baseline, screen_.size());
}

void Search::offer(std::string text, Edit edit, Proof proof) {
  if (!effort.is_left()) return;
  Guess guess{hypothesis_, std::move(text), within_lengths(std::move(edit)), proof};
  if (screen(guess)) survivors_.push_back(guess);
  if (!keeps_closest_ || !(guess.gain > 0)) return;
  const auto known = std::ranges::find(closest_, hypothesis_, &Guess::hypothesis);
  if (known == closest_.end()) {
    closest_.push_back(std::move(guess));
  } else if (clearly_better(std::exp(-guess.gain), std::exp(-known->gain), screen_.size())) {
    *known = std::move(guess);
  }
  std::ranges::stable_sort(closest_, std::greater{}, &Guess::gain);
}

/// A row that refutes the guess by itself joins the screen.
bool Search::confirm(Guess& guess) {
  std::vector<RowCall> calls;
  std::pair<double, const WeighedRow*> worst(-1, nullptr);
  double baseline = 0;
  bool shown = guess.proof == Proof::blanks;
  guess.misfit = 0;
  for (const WeighedRow& row : rows_) {
    const double own = left_by(guess, row);
    if (own == row.baseline) misfit_.of(row, edited_);
    if (own > worst.first) worst = {own, &row};
    guess.misfit += own;
    baseline += row.baseline;
    shown = shown || (misfit_.judgeable && own < row.baseline);
    if (own >= Misfit::gross) break;
    if (misfit_.judgeable) calls.push_back(edited_);
  }
  // A free number must remove a quarter of the energy. On 9 outputs with a faint error, the true fault's left at most
  // 0.58 of it, and that of another fault, which the judge passed too, at least 0.85.
  if (guess.proof == Proof::fitted && guess.misfit > 0.75 * baseline) shown = false;
  // A guess that leaves a tenth more energy than one that has been judged is neither its rival nor its better.
  if (shown && clearly_better(guess.misfit, baseline, rows_.size()) && guess.misfit <= 1.1 * least_judged_ &&
      may_be_noise(guess, guess.misfit, guess.proof == Proof::replay ? baseline : infinity, rows_.size())) {
    if (calls.empty()) return guess.covers_lse = true;
    effort.spend(judging_effort(calls));
    const std::vector<Result> results = judge_rows(failure, calls);
    if (guess.proof != Proof::blanks) least_judged_ = std::min(least_judged_, guess.misfit);
    guess.covers_lse = results.size() > 1 && results[1].verdict != Verdict::fail;
    const auto noise = static_cast<double>(std::ssize(calls) * shape.value_dim);
    // A replay must remove two thirds of the excess. An assumed fault may itself have made that excess, so beside one
    // it must come within twice the size of the noise.
    const bool replayed = guess.proof == Proof::replay && baseline > 2 * noise &&
                          guess.misfit - noise < (baseline - noise) / 3 && (!assumed_ || guess.misfit < 4 * noise);
    if ((results[0].verdict != Verdict::fail || replayed) && (guess.covers_lse || !symptoms.of_lse)) return true;
  }
  // It stands out from the mean by as much as a row that the judge fails does from the noise.
  const double ratio = noise_limit() / static_cast<double>(shape.value_dim);
  if (worst.first > ratio * guess.misfit / static_cast<double>(rows_.size()) &&
      !std::ranges::count(screen_, worst.second))
    screen_.insert(screen_.begin() + 1, worst.second);
  return false;
}

std::optional<Guess> Search::test(const Hypothesis& hypothesis) {
  if (screen_.empty() || !effort.is_left() || (assumed_ && assumed_->hypothesis == &hypothesis)) return std::nullopt;
  hypothesis_ = &hypothesis;
  hypothesis.propose(*this);
  std::vector<Guess> left = std::exchange(survivors_, {});
  // Each attempt costs up to a check. Their number bounds the time, and admits no guess.
  for (int attempt = 0; attempt < 3 && !left.empty(); ++attempt) {
    auto best = left.begin();
    for (auto other = best; other != left.end(); ++other) {
      if (clearly_better(other->misfit, best->misfit, screen_.size())) best = other;
    }
    const std::size_t screened = screen_.size();
    if (confirm(*best)) return *best;
    if (screen_.size() == screened && attempt > 0) break;  // No one row refutes it, so its kin would fare no better.
    left.erase(best);
    for (Guess& guess : std::exchange(left, {})) {
      if (screen(guess)) left.push_back(std::move(guess));
    }
  }
  return std::nullopt;
}

bool Search::sample_is_finite() const { return std::ranges::all_of(rows_, &RowCall::got_finite, &WeighedRow::call); }

bool Search::finite_rows_are_noise() const {
  std::vector<RowCall> calls;
  for (const WeighedRow& row : rows_) {
    if (row.call.got_finite()) calls.push_back(row.call);
  }
  return calls.empty() || judge_rows(failure, calls)[0].verdict != Verdict::fail;
}

}  // namespace attnparity::inline explain
