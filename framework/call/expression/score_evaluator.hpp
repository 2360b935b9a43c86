#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "framework/call/expression/arithmetic.hpp"
#include "framework/call/expression/partials.hpp"

namespace attnparity::inline call::expression {

/// A score_mod's program, and the way in which each of its steps is needed.
///
/// Integers and booleans are `plain`: they are what torch makes them, as in a mask, and so are the reals that decide
/// them, unless they depend on the score. Every other real is `smooth`: unrounded, with a bound and derivatives.
struct ScorePlan {
  explicit ScorePlan(Program compiled);

  Program program;
  std::vector<bool> plain;
  std::vector<bool> smooth;
};

/// Runs a score_mod on some keys of one query, a step at a time. It keeps its memory from one use to the next.
class ScoreEvaluator {
 public:
  struct Pairs {
    Index b;
    Index h;
    Index q_idx;
    std::span<const Index> keys;
    std::span<const Bounded> scores;
  };

  /// The bits of `choices` say, in turn, which way each decision goes that a pair's error leaves open. Without, each
  /// goes as in exact arithmetic. Throws InputError for a fault, such as an index out of range.
  void run(const ScorePlan& plan, const ScoreArithmetic& arithmetic, const Pairs& pairs,
           std::optional<unsigned> choices = {});
  const Bounded& result(Index pair) const { return smooth_at(last_step(), pair); }
  /// How many comparisons and roundings of the pair's score lie within its error.
  int open_decisions(Index pair) const { return open_[pair]; }

  /// After run(): the backward pass, for these two.
  void differentiate();
  Bounded slope(Index pair) const;
  /// Calls visit(pair, row-major offset, derivative) for each use of an element of the table.
  void for_each_use(int table, const std::function<void(Index, Index, const Bounded&)>& visit) const;

 private:
  const std::vector<Step>& steps() const { return plan_->program.steps; }
  int last_step() const { return static_cast<int>(steps().size()) - 1; }
  Index count_of(const Step& step) const;
  Lane plain_lane(int step) const { return {plain_[step].data(), plain_[step].size() > 1 ? 1 : 0}; }
  const Partials& partials_at(int step, Index pair) const { return smooth_[step][smooth_[step].size() > 1 ? pair : 0]; }
  const Bounded& smooth_at(int step, Index pair) const { return partials_at(step, pair).result; }

  void run_plain(int at);
  void run_decision(int at);
  void run_smooth(int at);
  Value decide(const Step& step, double a, double b, Index pair) const;
  [[noreturn]] void fail_at(const Step& step, Fault fault, Value operand, Index pair) const;

  const ScorePlan* plan_ = nullptr;
  const ScoreArithmetic* arithmetic_ = nullptr;
  Pairs pairs_{};
  std::optional<unsigned> choices_;
  // By step, and then by pair; one for all pairs where the step depends on neither key nor score.
  std::vector<std::vector<Value>> plain_;
  std::vector<std::vector<Partials>> smooth_;
  std::vector<std::vector<Bounded>> adjoints_;  ///< The result's derivative in each step, for every pair.
  std::vector<int> open_;
};

}  // namespace attnparity::inline call::expression
