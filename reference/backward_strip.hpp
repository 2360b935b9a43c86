#pragma once

#include <span>

#include "reference/strip.hpp"

// With dP = dO V', delta = sum p dP and a score's slope in scale x q.k:
//   dS = p (dP - delta) slope,   dQ = scale dS K,   dK = scale dS' Q,   dV = P' dO.
// Dropout multiplies dP, and the P of dV, by its factor or by 0.
namespace attnparity {

/// One KV head and the query heads of its group, in every layout that the backward pass multiplies by.
struct BackwardHead {
  PackedHead forward;
  PackedColumns values;
  PackedRows keys;
  PackedRows queries;
  PackedRows douts;

  void pack(const Problem& problem, Index b, Index kv_head, bool with_fp32);
  /// A power of two near the size of dP, by which the fp32 forms of dS are divided.
  double ds_unit() const { return douts.unit() * forward.values.unit(); }
};

/// What a query's pairs have in common. Widths are half-widths of random errors; biases are worst cases.
struct QueryStats {
  double keys = 0;
  double lse = -infinity;
  double top = 0;
  double sink_p = 0;
  double sink_width = 0;
  double delta = 0;
  double dp_width = 0;      ///< Of dP, over |v|.
  double weight_width = 0;  ///< Relative, of every p that is rebuilt from the kernel's LSE.
  double weight_bias = 0;
  double delta_width = 0;
  double delta_bias = 0;
  double renormalisation = 1;  ///< Of what PairRow::moved holds.
  double delta_shift = 0;  ///< dO . O - delta, for the kernel's own O: the error of a kernel that takes delta from it.

  // Width and bias together, where the query is one of many in a sum.
  double weight_error() const { return std::expm1(std::min(weight_width, 100.0)) + weight_bias; }
  double delta_error() const { return delta_width + delta_bias; }
};

/// One query's pairs, by the columns of its strip.
struct PairRow {
  std::span<const double> p;
  std::span<const double> dp;
  std::span<const double> scores;
  std::span<const double> widths;
  std::span<const double> value_norms;
  std::span<const double> slopes;  ///< These two are empty where every slope is 1.
  std::span<const double> slope_widths;
  /// How far p moves if a replayed rounding or a decision goes the other way. Empty where none can.
  std::span<const double> moved;

  Bounded slope(Index j) const { return slopes.empty() ? Bounded{1} : Bounded{slopes[j], slope_widths[j]}; }
};

/// The most by which p (dP - delta) moves with PairRow::moved.
inline double moved_residual(const PairRow& pairs, Index j, const QueryStats& query) {
  if (pairs.moved.empty() || pairs.moved[j] == 0) return 0;
  return pairs.moved[j] * query.renormalisation * (std::abs(pairs.dp[j] - query.delta) + query.delta_bias);
}

/// A Strip with dP beside it. It keeps its memory from one use to the next.
class BackwardStrip {
 public:
  struct Options {
    bool finds_flips = false;  ///< A model that replays scores then costs three times as much.
    // As in Strip::Options.
    Index first_tile = 0;
    Index end_tile = 0;
    std::string_view parameter = {};
  };

  /// The range has one head.
  void start(const Problem& problem, const NoiseModel& model, const BackwardHead& head, const RowRange& range,
             const Options& options);

  /// For a strip over all keys: weighs a row, and finds its statistics but for delta_shift. The spans of a row last
  /// until the next is asked for, except that its p stays in strip().
  PairRow survey(Index row, QueryStats& stats);
  /// For any strip, once the statistics are known.
  PairRow pairs(Index row, const QueryStats& stats);

  /// dO . O - delta for a kernel's own output, or 0 if that is not finite.
  double delta_shift(const Tensor& out, Index row, double delta) const;

  const Strip& strip() const { return strip_; }
  std::span<const double> dout(Index row) const { return douts_.span(row); }

 private:
  PairRow finish(Index row, const QueryStats& stats);
  void find_moved(Index row, const QueryStats& stats);
  void find_errors(const PairRow& pairs, double largest_p, QueryStats& stats) const;

  const NoiseModel* model_ = nullptr;
  bool finds_flips_ = false;
  double lost_ = 0;  ///< The weight that the jumps of the last row may take from it.
  RowRange range_{};
  Strip strip_;
  std::vector<Strip> nudged_;
  Scratch<double> douts_;
  Scratch<double> dp_;
  AlignedVector<double> value_norms_;
  AlignedVector<double> moved_;
  AlignedVector<double> widths_;
};

}  // namespace attnparity
