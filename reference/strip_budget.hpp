#pragma once

#include "reference/row_math.hpp"
#include "reference/selected_keys.hpp"
#include "reference/strip.hpp"

namespace attnparity {

/// The reference of one strip, with its streamed budgets. The sums over keys are fp32 matrix products: a budget needs
/// few digits. It keeps its memory from one use to the next.
class StripBudget {
 public:
  /// `head` has its fp32 values, and `expectation` says which rows are pooled: all of the range, or none.
  void run(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range,
           Expectation& expectation);

 private:
  struct Row {
    Index number;  ///< In the call.
    RowScale scale;
    row_math::WeightSums sums;
    double tilt_sum;
  };

  void weigh_rows(const Shape& shape, const RowRange& range);
  void add_product(const Scratch<float>& factors, Index position, Form form, const Scratch<float>& sums) const;
  void sum_all_keys();
  bool sum_heavy_keys();
  void count_signs();
  double largest_output(Index row) const;
  bool outputs_are_small() const;
  void clear_row(Index row);
  void budget_row(Index row);
  void find_tilts();
  void find_gain_sigmas();
  double set_gain_weights(Index row, float* weights) const;
  void add_stored_gain(Index row);

  const NoiseModel* model_ = nullptr;
  const PackedRows* values_ = nullptr;
  Expectation* expectation_ = nullptr;
  bool has_dropout_ = false;
  Index value_dim_ = 0;
  Strip strip_;
  std::vector<Row> rows_;
  bool is_pooled_ = true;
  bool has_all_keys_ = true;
  std::vector<selection::SelectedKeys> heavy_;
  AlignedVector<double> signs_;  ///< sum sign v over the chunks that every row sees whole.
  double keys_in_signs_ = 0;
  Scratch<float> p_;  ///< These two are [rows, keys].
  Scratch<float> p2_;
  Scratch<float> p_abs_v_;  ///< These three are [rows, channels].
  Scratch<float> p2_v_;
  Scratch<float> p2_v2_;
  Scratch<float> by_key_;      ///< [rows, keys]: the tilts, then the gain's projections.
  Scratch<float> by_channel_;  ///< [rows, channels]: the tilts' sums, then the gain's weights.
  Scratch<float> transposed_;  ///< One chunk of V.
};

}  // namespace attnparity
