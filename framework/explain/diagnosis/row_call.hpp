#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "framework/call/score/program.hpp"
#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

double dot(std::span<const double> a, std::span<const double> b);
inline double sum_of_squares(std::span<const double> values) { return dot(values, values); }

/// One head of K or V. A key that holds NaN or infinity counts as 0.
struct HeadMatrix {
  explicit HeadMatrix(const Tensor& head);

  /// Valid until this thread's next call.
  std::span<const double> row(Index j) const;
  /// The sum of the rows from `first` on, weighted. A rough sum is made in fp32 if the head has 16 bits.
  void sum(Index first, std::span<const double> weights, std::span<double> out, bool is_rough) const;

  Tensor source;              ///< [1, 1, Lk, dim].
  std::vector<double> norms;  ///< [Lk]; NaN where the key holds NaN or infinity.
  double largest_norm = 0;
  bool is_finite = true;
};

/// In the order of operand_fields; 1 where the call has none.
using Descales = std::array<double, 3>;
Descales descales_of(const Problem& problem, Index b, Index kv_head);

/// One query's attention, spelt out so that a hypothesis can edit any part of it.
struct RowCall {
  RowId at;
  std::vector<double> query;
  const HeadMatrix* keys = nullptr;
  const HeadMatrix* values = nullptr;
  std::vector<double> dots;  ///< q.k; NaN where the key or its value is not finite.
  double scale = 1;
  double cap = 0;            ///< 0 for none.
  std::vector<double> bias;  ///< 0 where the problem's bias hides the key.
  double slope = 0;
  Index diagonal = 0;                         ///< The key from which ALiBi measures distance.
  const ScoreProgram* later_steps = nullptr;  ///< Those after ALiBi, if the call has any. They are not spelt out.
  double later_effect = 1;                    ///< Multiplies the change that they make.
  std::vector<std::uint8_t> visible;
  Index used_keys = 0;      ///< The rest are padding, which no fault of the mask can show.
  double sink = -infinity;  ///< The logit of all mass whose value is 0.

  Descales descales = {1, 1, 1};         ///< Those that are in the query, the keys and the values.
  Descales descale_factors = {1, 1, 1};  ///< Those that are used, over those. `dots` has the first two.
  std::vector<std::uint8_t> kept;        ///< Empty without dropout.
  double kept_factor = 1;

  /// If not empty, the output is the sum of these times V, whatever the scores, and the LSE is `weights_lse`.
  std::vector<double> weights;
  double weights_lse = 0;
  std::vector<double> shift;  ///< If not empty, it is added to the output.

  std::vector<double> got;  ///< The backend's output.
  double got_lse = 0;

  Index key_count() const { return std::ssize(dots); }
  // The steps of a score, each on every key, whether it is visible or not.
  std::vector<double> scaled_dots() const;
  void apply_cap(std::span<double> scores) const;
  /// The bias and ALiBi.
  void add_terms(std::span<double> scores) const;
  /// All three, without the later steps.
  std::vector<double> own_scores() const;
  /// -inf where hidden. `later_slopes`, unless it is empty, gets the derivatives of the later steps.
  std::vector<double> scores(std::span<double> later_slopes = {}) const;
  std::span<const double> value(Index j) const { return values->row(j); }
  bool keeps(Index j) const { return kept.empty() || kept[j] != 0; }
  /// What multiplies a key's value, beside its weight.
  double value_factor(Index j) const { return keeps(j) ? kept_factor * descale_factors[2] : 0; }
  bool has_value_factors() const { return !kept.empty() || value_factor(0) != 1; }
  void hide_padding() { std::fill(visible.begin() + std::min(used_keys, std::ssize(visible)), visible.end(), 0); }
  bool got_finite() const;
  /// Makes the row read these keys and values, with its present query.
  void attend_to(const HeadMatrix& new_keys, const HeadMatrix& new_values);

  bool operator==(const RowCall&) const = default;
};

/// What a RowCall gives, to far less than the noise of its type.
struct Prediction {
  std::vector<double> weights;
  std::vector<double> out;
  double lse = 0;
  bool sees_a_key = false;

  Prediction() = default;
  explicit Prediction(const RowCall& call) { compute(call); }
  void compute(const RowCall& call);

 private:
  std::vector<double> applied_;  ///< The weights, times their value_factor().
};

/// ln(e^a + e^b).
double log_add(double a, double b);

/// Reads rows of a failed call. It owns the heads that they point to, and surveys each once.
class CallReader {
 public:
  CallReader(const Problem& problem, const Outputs& outputs)
      : problem_(problem), outputs_(outputs), later_steps_(ScoreProgram(problem).after(alibi_step)) {}

  RowCall read(const RowId& at);
  void use_kv_head(RowCall& call, Index number);
  const HeadMatrix& head(const Tensor& tensor, Index b, Index number);

 private:
  const Problem& problem_;
  const Outputs& outputs_;
  ScoreProgram later_steps_;
  std::map<std::tuple<const std::byte*, Dims, Dims>, HeadMatrix> heads_;  ///< By address, strides and shape.
};

/// The first and last key that a row sees. `first` > `last` if it sees none.
struct KeySpan {
  Index first;
  Index last;
};
KeySpan span_of(const std::vector<std::uint8_t>& visible);

/// 1 for each key that the row sees; or, for a kernel with blocks of `queries`, which divides mask_tile, and tiles of
/// `keys`, for each key of the tiles in which some row of this row's block sees one.
std::vector<std::uint8_t> mask_row(const Mask& mask, const RowId& at, Index queries = 1, Index keys = 1);

/// Whether this entry of a bias hides its key.
inline bool hides(double entry, const Tensor& bias) { return entry <= -float_format(bias.dtype()).max_finite; }

}  // namespace attnparity::inline explain
