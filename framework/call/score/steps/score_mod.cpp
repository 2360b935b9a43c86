// s = score_mod(s, b, h, q_idx, kv_idx), for any expression.

#include <algorithm>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/call/expression/score_evaluator.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

/// The values of a long program's steps then stay in the cache.
constexpr Index block_pairs = 128;
/// Every way of so many open decisions is tried. With more, a score may be anything.
constexpr int most_open_decisions = 6;

/// The width of a score of which nothing is known, such as a root of what may be 0.
constexpr double unknown_width = 1e3;

Bounded with_finite_width(const Bounded& number) {
  return {number.value, std::isfinite(number.width) ? number.width : unknown_width};
}

class RowModifier {
 public:
  void run(const ScoreMod& mod, ScoreRow& row) {
    mod_ = &mod;
    row_ = &row;
    const std::vector<expression::Table>& tables = mod.plan().program.tables;
    table_ = static_cast<int>(std::ranges::find(tables, row.arithmetic.parameter, &expression::Table::name) -
                              tables.begin());
    slopes_.assign(row.arithmetic.finds_details ? row.columns() : 0, {});
    uses_.clear();
    for (Index column = 0; column < row.columns(); ++column) {
      if (row.sees(column)) take(column);
      if (std::ssize(keys_) == block_pairs || (column + 1 == row.columns() && !keys_.empty())) run_block();
    }
    row.approximations.clear();
    // The widths of a score_mod whose steps are all rounded hold the last rounding too.
    row.is_unsettled = !row.arithmetic.stored.inner;
    if (row.is_unsettled && (row.arithmetic.stored.modified || row.arithmetic.stored.base_2))
      vector_math::add_scaled(row.widths, row.arithmetic.reach * row.arithmetic.nudge, row.scores);
    if (!row.arithmetic.finds_details) return;
    row.chain(slopes_);
    row.uses.insert(row.uses.end(), uses_.begin(), uses_.end());
  }

  /// After an exception, too.
  void clear() {
    columns_.clear();
    keys_.clear();
    scores_.clear();
  }

 private:
  void take(Index column) {
    const ScoreRow& row = *row_;
    double width = row.widths[column] + (row.approximations.empty() ? 0 : row.approximations[column]);
    // Eager code may round a sum before the score_mod, or only with what that adds.
    if (row.arithmetic.stored.inner && row.is_unsettled) width += ulp(row.scores[column], row.arithmetic.input) / 2;
    columns_.push_back(column);
    keys_.push_back(mod_->origin().key + row.key_at(column));
    scores_.push_back({row.scores[column], width});
  }

  expression::ScoreEvaluator::Pairs pairs(Index first, Index count) const {
    const ScoreMod::Origin& origin = mod_->origin();
    return {origin.batch + row_->b, origin.head + row_->h, origin.query + row_->q_idx,
            std::span(keys_).subspan(first, count), std::span(scores_).subspan(first, count)};
  }

  void run_block() {
    throw_if_interrupted();
    ScoreRow& row = *row_;
    evaluator_.run(mod_->plan(), row.arithmetic, pairs(0, std::ssize(keys_)));
    if (row.arithmetic.finds_details) {
      evaluator_.differentiate();
      evaluator_.for_each_use(table_, [&](Index j, Index element, Bounded derivative) {
        if (evaluator_.open_decisions(j) > 0) derivative.width += std::abs(derivative.value);
        uses_.push_back({columns_[j], element, with_finite_width(derivative)});
      });
    }
    for (Index j = 0; j < std::ssize(columns_); ++j) {
      const Index column = columns_[j];
      const auto [score, width] = with_finite_width(evaluator_.result(j));
      row.scores[column] = score;
      row.widths[column] = width;
      if (score == -infinity) row.visible[column / chunk_keys] &= ~(std::uint64_t{1} << (column % chunk_keys));
      if (!row.arithmetic.finds_details) continue;
      slopes_[column] = with_finite_width(evaluator_.slope(j));
      if (evaluator_.open_decisions(j) > 0) try_other_decisions(j);
    }
    clear();
  }

  /// Another way may open further decisions, so the ways are counted as they are met.
  void try_other_decisions(Index j) {
    const Index column = columns_[j];
    Jump jump{column, row_->scores[column], row_->scores[column]};
    const Bounded slope = slopes_[column];
    int open = evaluator_.open_decisions(j);
    for (unsigned choices = 0; open <= most_open_decisions && choices < (1U << open); ++choices) {
      other_.run(mod_->plan(), row_->arithmetic, pairs(j, 1), choices);
      other_.differentiate();
      open = std::max(open, other_.open_decisions(0));
      const auto [score, width] = with_finite_width(other_.result(0));
      jump = {column, std::min(jump.low, score - width), std::max(jump.high, score + width)};
      const Bounded other = with_finite_width(other_.slope(0));
      slopes_[column].width = std::max(slopes_[column].width, std::abs(other.value - slope.value) + other.width);
      other_.for_each_use(table_, [&](Index, Index element, const Bounded& derivative) {
        uses_.push_back({column, element, with_finite_width({0, std::abs(derivative.value) + derivative.width})});
      });
    }
    row_->jumps.push_back(open <= most_open_decisions ? jump : Jump{column, -infinity, infinity});
  }

  const ScoreMod* mod_ = nullptr;
  ScoreRow* row_ = nullptr;
  int table_ = 0;  ///< Of the parameter; past the last if it is none of the score_mod's.
  expression::ScoreEvaluator evaluator_;
  expression::ScoreEvaluator other_;
  std::vector<Index> columns_;  ///< These three are of the visible pairs of one block.
  std::vector<Index> keys_;
  std::vector<Bounded> scores_;
  std::vector<Bounded> slopes_;  ///< By column.
  std::vector<ParameterUse> uses_;
};

void apply(const ScoreTerms& terms, const Shape& /*shape*/, ScoreRow& row) {
  thread_local RowModifier modifier;
  modifier.clear();
  modifier.run(*terms.score_mod, row);
}

}  // namespace

const ScoreStep score_mod_step{apply};

}  // namespace attnparity::inline call
