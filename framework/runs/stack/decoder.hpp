#pragma once

#include <complex>
#include <span>
#include <vector>

#include "framework/base/core/random.hpp"
#include "framework/base/linalg/gemm.hpp"
#include "framework/call/problem/problem.hpp"

namespace attnparity::inline runs {

/// A row-major fp64 matrix.
struct DenseMatrix {
  DenseMatrix(Index row_count, Index col_count) : rows(row_count), cols(col_count), values(row_count * col_count) {}

  std::span<double> row(Index i) { return std::span(values).subspan(i * cols, cols); }
  std::span<const double> row(Index i) const { return std::span(values).subspan(i * cols, cols); }
  MatrixView<double> view() { return {values.data(), rows, cols, cols}; }

  Index rows;
  Index cols;
  std::vector<double> values;
};

/// The residual stream of one stack. Every operation on it is computed in fp64 and then rounded to `dtype`.
struct Residual {
  DType dtype;
  DenseMatrix tokens;  ///< [B x L, width].
};

struct StackPrediction {
  Tensor logits;  ///< [B x L, vocabulary].
  double loss;    ///< The mean cross-entropy against seeded targets.
};

/// A pre-norm decoder with seeded weights, less its attention, which the caller supplies:
///
///     x += attention(rope(q), rope(k), v) Wo,   with q, k, v = rms_norm(x) Wqkv
///     x += (silu(gate) * up) Wdown,             with gate, up = rms_norm(x) Wmlp
///
/// It holds one layer's weights at a time, and any number of stacks may share them.
class Decoder {
 public:
  /// `pattern` gives every layer's shape, mask and score terms. Throws InputError unless Lq = Lk.
  Decoder(const Problem& pattern, const Random& random);

  /// Roughly what a decoder and `stacks` residual streams hold.
  static double memory_bytes(const Shape& shape, Index stacks);

  Residual embed(DType dtype) const;
  void load_layer(Index layer);
  Problem attention_problem(const Residual& residual);
  /// `attention` is [B, Hq, L, Dv].
  void finish_layer(Residual& residual, const Tensor& attention);
  StackPrediction predict(const Residual& residual);

 private:
  /// Sets normed_ to rms_norm(residual).
  void normalise(const Residual& residual);
  /// residual += input x weights.
  void add_product(Residual& residual, DenseMatrix& input, DenseMatrix& weights);

  Problem pattern_;
  Random random_;
  Index token_count_;
  Index width_;
  std::vector<std::complex<double>> rotations_;  ///< RoPE's, [L, D / 2].

  DenseMatrix qkv_weights_;
  DenseMatrix out_weights_;
  DenseMatrix mlp_weights_;
  DenseMatrix down_weights_;
  DenseMatrix logit_weights_;

  // Scratch, one row per token.
  DenseMatrix normed_;
  DenseMatrix qkv_;
  DenseMatrix heads_;
  DenseMatrix gate_and_up_;
  DenseMatrix gated_;
  DenseMatrix update_;
};

}  // namespace attnparity::inline runs
