#include "framework/explain/diagnosis/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "framework/base/core/words.hpp"

namespace attnparity::inline explain {
namespace {

/// A variant that leaves a tenth more energy than a confirmed one can be told from it, and is not judged.
constexpr double rival_ratio = 1.1;

/// A likelihood ratio of five standard deviations, with the noise estimated from what is left.
bool significantly_below(double misfit, double other, Index elements) {
  return misfit * (1 + std::min(25 / static_cast<double>(elements), 1.0)) < other;
}

/// A row's error is explained when nine tenths of its energy are gone.
bool explains(double misfit, const WeighedRow& row) { return misfit < row.baseline / 10; }

}  // namespace

Search::Search(const Failure& failure, const Symptoms& symptoms)
    : failure_(failure),
      symptoms_(symptoms),
      sample_(choose_sample(failure, symptoms)),
      reader_(failure.problem(), failure.outputs),
      misfit_(failure, symptoms.of_lse) {
  for (const auto* rows : {&sample_.suspects, &sample_.controls}) {
    for (const Index row : *rows) screen_.push_back(misfit_.weigh(reader_.read(RowId::of(row, shape())), row));
  }
}

const std::vector<WeighedRow>& Search::wide() {
  if (!wide_.empty()) return wide_;
  for (const Index row : sample_.wide) wide_.push_back(misfit_.weigh(reader_.read(RowId::of(row, shape())), row));
  return wide_;
}

std::vector<const RowCall*> Search::suspects(Index count) const {
  std::vector<const RowCall*> calls;
  for (std::size_t i = 0; i < sample_.suspects.size() && std::ssize(calls) < count; ++i) {
    if (screen_[i].call.got_finite()) calls.push_back(&screen_[i].call);
  }
  return calls;
}

std::vector<RowCall> Search::row_of_each_head() {
  std::map<Index, Index> worst;
  for (const Index row : sample_.wide) {
    Index& known = worst.try_emplace(RowId::of(row, shape()).h, row).first->second;
    if (symptoms_.rows[row] > symptoms_.rows[known]) known = row;
  }
  std::vector<RowCall> calls;
  calls.reserve(worst.size());
  for (const auto [head, row] : worst) calls.push_back(reader_.read(RowId::of(row, shape())));
  return calls;
}

double Search::residuals_at(const Parametrised& edit, double x, std::vector<double>& residuals, std::size_t rows,
                            double limit) {
  residuals.clear();
  double sum = 0;
  for (std::size_t i = 0; i < std::min(rows, sample_.suspects.size()) && sum < limit; ++i) {
    if (!screen_[i].call.got_finite()) continue;
    edit(edited_ = screen_[i].call, x);
    misfit_.add_residuals(screen_[i], edited_, residuals);
    sum = sum_of_squares(residuals);
  }
  return sum;
}

double Search::fit(const Parametrised& edit, std::span<const double> starts) {
  std::vector<double> residuals;
  std::vector<double> moved;
  double x = starts[0];
  double best = infinity;
  for (const double start : starts) {
    if (const double misfit = residuals_at(edit, start, residuals, 3, best); misfit < best)
      std::tie(x, best) = std::pair(start, misfit);
  }
  constexpr double nudge = 1e-5;
  const std::size_t all = sample_.suspects.size();
  best = residuals_at(edit, x, residuals, all, infinity);
  for (int iteration = 0; iteration < 16 && std::isfinite(best); ++iteration) {
    if (!std::isfinite(residuals_at(edit, x + nudge, moved, all, infinity))) break;
    std::ranges::transform(moved, residuals, moved.begin(), std::minus{});
    double step =
        -nudge * std::transform_reduce(moved.begin(), moved.end(), residuals.begin(), 0.0) / sum_of_squares(moved);
    if (!std::isfinite(step)) break;
    step = std::clamp(step, -2.0, 2.0);
    double next = residuals_at(edit, x + step, residuals, all, best);
    if (!(next < best)) next = residuals_at(edit, x + (step /= 4), residuals, all, best);
    if (!(next < best)) break;
    x += step;
    if (next > 0.9 * std::exchange(best, next)) break;  // It has reached the noise, or never will.
  }
  return x;
}

double Search::misfit_of(const WeighedRow& row, const Variant& variant) {
  variant.edit(edited_ = row.call);
  return misfit_.of(row, edited_);
}

std::optional<double> Search::screen(const Variant& variant) {
  const Index elements = std::ssize(screen_) * shape().value_dim;
  double baseline = 0;
  for (const WeighedRow& row : screen_) baseline += row.baseline;
  // What is left must be near the noise, or at least a small part of the error.
  const double limit = std::max(2 * static_cast<double>(elements), baseline / (variant.approximate ? 2 : 4));
  double misfit = 0;
  double baseline_so_far = 0;
  bool judged = false;
  Index explained = 0;
  for (const WeighedRow& row : screen_) {
    variant.edit(edited_ = row.call);
    const bool unchanged = edited_ == row.call;
    if (unchanged && &row == &screen_.front()) return std::nullopt;
    const double own = unchanged ? row.baseline : misfit_.of(row, edited_);
    if (!unchanged && misfit_.judgeable()) {
      judged = true;
      if (explains(own, row) && ++explained > closest_rows_)
        std::tie(closest_, closest_rows_) = std::pair(variant, explained);
    }
    misfit += own;
    baseline_so_far += row.baseline;
    const bool worse =
        baseline_so_far > 0 && misfit > 1.2 * baseline_so_far + static_cast<double>(shape().value_dim) / 2;
    if (misfit > limit || worse) return std::nullopt;
  }
  const bool all_finite = std::ranges::all_of(screen_, [](const WeighedRow& row) { return row.call.got_finite(); });
  if (all_finite && !(judged && misfit < baseline)) return std::nullopt;
  return misfit;
}

void Search::offer(Variant variant) {
  // A check costs about 256 rows however small it is: it refines 8 rows, with 64 replicas of each.
  if (widened_ && misfit_.evaluations() > 6 * (sample_.check_rows + 256)) return;
  if (const auto misfit = screen(variant)) survivors_.push_back({std::move(variant), *misfit});
}

bool Search::clearly_better(double misfit, double other) const {
  return significantly_below(misfit, other, std::ssize(sample_.wide) * shape().value_dim);
}

std::optional<Explanation> Search::confirm(const Variant& variant) {
  std::vector<RowCall> calls;
  double misfit = 0;
  double baseline = 0;
  const WeighedRow* worst = nullptr;
  double worst_misfit = -1;
  for (const WeighedRow& row : wide()) {
    const double own = misfit_of(row, variant);
    if (own > worst_misfit) std::tie(worst, worst_misfit) = std::pair(&row, own);
    misfit += own;
    baseline += row.call.got_finite() ? row.baseline : infinity;
    if (own == infinity) break;
    if (misfit_.judgeable()) calls.push_back(edited_);
  }
  if (!calls.empty() && clearly_better(misfit, baseline) && misfit <= rival_ratio * best_confirmed_) {
    const SubProblem sub = make_sub_problem(failure_, calls);
    const auto results =
        judge_outputs(*failure_.make_oracle(sub.problem), failure_.profile, sub.outputs, failure_.options);
    const bool covers_lse = results.size() > 1 && results[1].verdict != Verdict::fail;
    const auto noise = static_cast<double>(std::ssize(calls) * shape().value_dim);
    const bool replayed = variant.approximate && baseline > 2 * noise && misfit - noise < (baseline - noise) / 3;
    if ((results[0].verdict != Verdict::fail || replayed) && (covers_lse || !symptoms_.of_lse)) {
      best_confirmed_ = std::min(best_confirmed_, misfit);
      return Explanation{variant.text, misfit, covers_lse};
    }
  }
  if (worst_misfit == infinity || worst_misfit > 8 * misfit / static_cast<double>(wide_.size()))
    screen_.push_back(*worst);
  return std::nullopt;
}

std::optional<Explanation> Search::conclude() {
  std::vector<Survivor> survivors = std::exchange(survivors_, {});
  for (int attempt = 0; attempt < 3 && !survivors.empty(); ++attempt) {
    auto best = survivors.begin();
    for (auto other = best; other != survivors.end(); ++other) {
      if (significantly_below(other->misfit, best->misfit, std::ssize(screen_) * shape().value_dim)) best = other;
    }
    const std::size_t screened = screen_.size();
    if (auto explanation = confirm(best->variant)) return explanation;
    if (screen_.size() == screened && attempt > 0) break;  // No one row refutes it, so its kin would fare no better.
    survivors.erase(best);
    for (Survivor& survivor : survivors) survivor.misfit = screen(survivor.variant).value_or(infinity);
    std::erase_if(survivors, [](const Survivor& survivor) { return survivor.misfit == infinity; });
  }
  return std::nullopt;
}

std::optional<std::string> Search::partial_explanation() {
  if (!closest_) return std::nullopt;
  Index wrong = 0;
  Index explained = 0;
  Index broken = 0;
  std::optional<RowId> left;
  for (std::size_t i = 0; i < wide().size(); ++i) {
    const double misfit = misfit_of(wide_[i], *closest_);
    const bool near_noise = misfit < 4 * static_cast<double>(shape().value_dim);
    const bool was_wrong = symptoms_.wrong(sample_.wide[i]);
    const bool fits =
        was_wrong ? near_noise && explains(misfit, wide_[i]) : near_noise || misfit <= 2 * wide_[i].baseline;
    wrong += was_wrong ? 1 : 0;
    explained += was_wrong && fits ? 1 : 0;
    broken += !was_wrong && !fits ? 1 : 0;
    if (!fits && !left) left = wide_[i].call.at;
  }
  if (!left || explained < std::max<Index>(2, wrong / 4)) return std::nullopt;
  return fmt::format("This fits {} of the {} wrong rows sampled{}, but not row {}, so it is not the whole cause: {}",
                     explained, wrong, broken > 0 ? fmt::format(" and breaks {}", counted(broken, "right row")) : "",
                     format_dims({left->b, left->h, left->i}), closest_->text);
}

std::optional<SubProblem> Search::unedited_sample() {
  std::vector<RowCall> calls;
  for (const WeighedRow& row : wide()) {
    if (!row.call.got_finite()) return std::nullopt;
    calls.push_back(row.call);
  }
  return make_sub_problem(failure_, calls);
}

}  // namespace attnparity::inline explain
