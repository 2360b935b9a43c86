#pragma once

#include <span>
#include <vector>

#include "framework/call/score/program.hpp"
#include "reference/noise_model.hpp"
#include "reference/packed_head.hpp"
#include "reference/row_math.hpp"
#include "reference/scratch.hpp"
#include "reference/strip_keys.hpp"

namespace attnparity {

/// A few rows of the score matrix, over only the chunks of keys that one of them sees, and the attention that follows
/// from them. It keeps its memory from one use to the next.
class Strip : public StripKeys {
 public:
  struct Options {
    int nudge = 0;  ///< As in ScoreArithmetic, like `finds_details` and `parameter`.
    /// The mask's tiles of keys to take; 0 and 0 for all.
    Index first_tile = 0;
    Index end_tile = 0;
    bool finds_details = false;
    std::string_view parameter = {};
    std::span<const double> products = {};  ///< Of a single row, if they are known.
  };
  /// Computes q.k.
  void start(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range,
             const Options& options);
  void start(const Problem& problem, const NoiseModel& model, const PackedHead& head, const RowRange& range) {
    start(problem, model, head, range, {});
  }

  struct Softmax {
    Index visible_keys = 0;
    double lse = -infinity;
    double top = 0;
    double normaliser = 0;  ///< Turns weights into p; it is the largest p, the sink's included.
    double sink_p = 0;
    double sink_width = 0;
  };
  /// Turns a row's products into weights, exp(s - max s). Call it once for each row.
  Softmax weigh(Index row);
  /// The same, and p in fp32, up to used_columns(). The row's widths do not get the softmax's errors.
  row_math::WeightSums weigh_into(Index row, float* p);
  const Softmax& softmax(Index row) const { return softmaxes_[row]; }
  /// Instead, for a row whose LSE and largest score are known: turns its products into p.
  void weigh_against(Index row, double lse, double top);
  /// The row last weighed. Its scores are -inf where hidden, and their widths hold the softmax's errors too.
  const ScoreRow& scored() const { return row_; }

  /// Zeroes the weights that dropout drops, and multiplies those of every row with V. With a `reach_step`, it finds the
  /// range of that sum, as it stands after every so many chunks.
  void attend(Index reach_step = 0);
  std::span<const double> out(Index row) const { return channels_of(out_, row); }
  /// Writes its rows of the whole call's tensors, which are contiguous and fp64.
  void store(const Tensor& out, const Tensor& lse) const;
  std::span<const double> reach(Index row) const { return channels_of(high_, row); }
  /// As Expectation::running_mean, where the model measures truncation.
  std::span<const double> running_mean(Index row) const { return channels_of(area_, row); }

  /// A row's products, and after weigh() its weights.
  std::span<double> cells(Index row) const { return cells_.span(row); }
  MatrixView<const double> chunk_cells(Index position) const { return cells_.chunk(position); }
  RowScale row_scale(Index row) const;
  RowScale row_scale(Index row, double largest_value) const;

 private:
  void load_queries();
  double exponentiate(Index row, double offset);
  void add_softmax_widths(double lse);
  MatrixView<const double> scaled_keys(Index chunk);
  void add_area(Index position);
  void mark_non_finite_values();
  void find_softmax(Index row);
  Index mask_scores(Index row);
  double round_distances(double top, double sink);
  std::span<const double> channels_of(const AlignedVector<double>& matrix, Index row) const {
    return {&matrix[row * head_->values.channels()], static_cast<std::size_t>(head_->values.channels())};
  }

  const Problem* problem_ = nullptr;
  const NoiseModel* model_ = nullptr;
  const PackedHead* head_ = nullptr;
  ScoreProgram program_;
  ScoreRow row_;
  std::vector<Softmax> softmaxes_;
  std::vector<double> dot_widths_;  ///< By row: the half-width of the error of q.k, over |k|.
  Scratch<double> queries_;
  double key_factor_ = 1;
  AlignedVector<double> keys_;
  Scratch<double> cells_;
  AlignedVector<double> key_norms_;
  AlignedVector<double> value_peaks_;
  AlignedVector<double> out_;
  AlignedVector<double> low_;
  AlignedVector<double> high_;
  AlignedVector<double> area_;
};

}  // namespace attnparity
