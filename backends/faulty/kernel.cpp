#include "backends/faulty/kernel.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/faulty/tiles.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/linalg/gemm.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity::faulty {
namespace {

float truncated(float x, DType dtype) {
  const double step = ulp(x, float_format(dtype));
  return static_cast<float>(std::trunc(x / step) * step);
}

/// The inputs as contiguous fp32: q [B, Hq, Lq, D], k_transposed [B, Hkv, D, Lk] and v [B, Hkv, Lk, Dv].
struct ForwardOperands {
  Tensor q;
  Tensor k_transposed;
  Tensor v;
};

/// The online softmax of a strip's rows over one split of the keys.
struct Running {
  std::vector<float> maximum;
  std::vector<float> sum;
  std::vector<float> out;  ///< [rows, Dv], not yet divided by the sum.
};

/// One row of mask tiles of one head.
class ForwardStrip {
 public:
  ForwardStrip(const Call& call, const ForwardOperands& operands, Index b, Index h, Index q_tile)
      : steps_(call.steps),
        terms_(call.terms),
        scores_(call, b, h),
        dtype_(call.q.dtype()),
        shape_(call.shape()),
        region_(call.mask.region(b, h, q_tile, 0)),
        rows_(region_.queries()),
        q_(head_matrix(operands.q, b, h).block(region_.q_begin, 0, rows_, shape_.head_dim)),
        k_transposed_(head_matrix(operands.k_transposed, b, call.kv_head(h, shape_))),
        v_(head_matrix(operands.v, b, call.kv_head(h, shape_))),
        visible_(rows_ * shape_.kv_len),
        tile_(rows_ * steps_.tile_keys),
        product_(rows_ * shape_.value_dim),
        line_(shape_.value_dim) {
    write_dense_rows(call.mask, b, h, q_tile, visible_);
  }

  void run(const Outputs& outputs) {
    std::vector<Running> splits;
    splits.reserve(steps_.splits);
    for (Index split = 0; split < steps_.splits; ++split) {
      splits.push_back(attend(split * shape_.kv_len / steps_.splits, (split + 1) * shape_.kv_len / steps_.splits));
    }
    if (region_.h >= shape_.q_heads - steps_.unstored_heads) return;
    const Index stored_rows = std::min(rows_, shape_.q_len - steps_.unstored_rows - region_.q_begin);
    for (Index i = 0; i < stored_rows; ++i) finish_row(i, splits, outputs);
  }

 private:
  const std::uint8_t* visible(Index i, Index key) const { return &visible_[i * shape_.kv_len + key]; }

  Running attend(Index begin, Index end) {
    Running running{std::vector(rows_, steps_.first_maximum), std::vector(rows_, 0.0F),
                    std::vector(product_.size(), 0.0F)};
    for (Index first = begin; first < end; first += steps_.tile_keys) {
      const Index keys = std::min(steps_.tile_keys, end - first);
      if (any_set({visible(0, first), rows_, keys, shape_.kv_len})) add_tile(first, keys, running);
    }
    return running;
  }

  void add_tile(Index first, Index keys, Running& running) {
    const MatrixView<float> tile{tile_.data(), rows_, keys, steps_.tile_keys};
    multiply_small(q_, k_transposed_.block(0, first, shape_.head_dim, keys), tile);
    throw_if_interrupted();
    for (Index i = 0; i < rows_; ++i) {
      const std::span row(tile.row(i), keys);
      scores_.from_dots(row, region_.q_begin + i, first);
      to_weights(row, i, hide(row, visible(i, first)), running);
    }
    multiply_small(tile, v_.block(first, 0, keys, shape_.value_dim),
                   {product_.data(), rows_, shape_.value_dim, shape_.value_dim});
    add_to(running.out.data(), product_);
    if (steps_.round_running_output) round_all(running.out, dtype_);
    if (steps_.round_running_sum) round_all(running.sum, dtype_);
  }

  /// Applies the mask, and returns the largest score.
  float hide(std::span<float> scores, const std::uint8_t* shown) const {
    float* s = scores.data();
    const Index keys = std::ssize(scores);
    const float hidden = steps_.hidden_score;
    float largest = -never;
#pragma omp simd reduction(max : largest)
    for (Index j = 0; j < keys; ++j) {
      const float score = s[j];
      s[j] = shown[j] != 0 ? score : hidden;
      largest = s[j] > largest ? s[j] : largest;
    }
    return largest;
  }

  void to_weights(std::span<float> scores, Index i, float largest, Running& running) const {
    raise_maximum(i, largest, running);
    const bool guarded = running.maximum[i] == -never && steps_.guard != Steps::Guard::not_in_exp;
    const float maximum = guarded ? 0 : running.maximum[i];
    float* p = scores.data();
    const Index keys = std::ssize(scores);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index j = 0; j < keys; ++j) {
      p[j] = tile_exp(p[j] - maximum);
      sum += p[j];
    }
    running.sum[i] += sum;
    if (steps_.truncate_weights) {
      for (float& weight : scores) weight = truncated(weight, dtype_);
    } else {
      round_factors(scores, dtype_);
    }
  }

  void raise_maximum(Index i, float largest, Running& running) const {
    if (largest <= running.maximum[i]) return;
    const float growth = largest - running.maximum[i];
    const float rescale = tile_exp(-growth);
    running.maximum[i] = largest;
    if (growth >= steps_.rescale_sum_from) running.sum[i] *= rescale;
    if (growth >= steps_.rescale_output_from) {
      scale_all(std::span(running.out).subspan(i * shape_.value_dim, shape_.value_dim), rescale);
    }
  }

  /// Merges the splits, the sink and any padding, and stores the row.
  void finish_row(Index i, const std::vector<Running>& splits, const Outputs& outputs) {
    const float sink = terms_.sinks ? static_cast<float>(terms_.sinks->at({region_.h})) : -never;
    const bool padded = steps_.padding_keys > 0 && *visible(i, shape_.kv_len - 1) != 0;
    float top = padded ? std::max(sink, 0.0F) : sink;
    for (const Running& split : splits) top = std::max(top, split.maximum[i]);
    if (top == -never) top = 0;

    const auto mass = [&](const Running& split) { return split.sum[i] * std::exp(split.maximum[i] - top); };
    const auto vote = [&](const Running& split) {
      return split.sum[i] == 0 ? 0 : std::pow(mass(split), steps_.merge_exponent);
    };
    float keys_mass = 0;
    float votes = 0;
    for (const Running& split : splits) {
      keys_mass += mass(split);
      votes += vote(split);
    }
    const float total = keys_mass + std::exp(sink - top) + (padded ? steps_.padding_keys * std::exp(-top) : 0);

    const std::span out(product_.data(), shape_.value_dim);
    std::ranges::fill(out, steps_.guard == Steps::Guard::not_in_division ? 0 / total : 0);
    for (const Running& split : splits) {
      if (vote(split) == 0) continue;
      const float factor = vote(split) / votes * (keys_mass / total) / split.sum[i];
      for (Index c = 0; c < shape_.value_dim; ++c) out[c] += factor * split.out[i * shape_.value_dim + c];
    }
    store(region_.q_begin + i, out, log_sum(top, total), outputs);
  }

  float log_sum(float top, float total) const {
    if (steps_.lse == Steps::Lse::base_2) return top * log2e + std::log2(total);
    return top + (steps_.lse == Steps::Lse::base_2_sum ? std::log2(total) : std::log(total));
  }

  void store(Index q_idx, std::span<const float> out, float lse, const Outputs& outputs) {
    const std::span stored(line_.data(), shape_.value_dim - steps_.unstored_channels);
    for (Index c = 0; c < std::ssize(stored); ++c) {
      stored[c] = steps_.truncate_output ? truncated(out[c], dtype_) : out[c];
    }
    outputs.out.write({region_.b, region_.h, q_idx, 0}, stored);
    outputs.lse->set({region_.b, region_.h, q_idx}, lse);
  }

  const Steps& steps_;
  const ScoreTerms& terms_;
  Scores scores_;
  DType dtype_;
  Shape shape_;
  MaskRegion region_;
  Index rows_;
  MatrixView<const float> q_;
  MatrixView<const float> k_transposed_;
  MatrixView<const float> v_;
  std::vector<std::uint8_t> visible_;  ///< [rows, Lk].
  std::vector<float> tile_;            ///< [rows, tile_keys]: dot products, then scores, then weights.
  std::vector<float> product_;         ///< [rows, Dv]: one tile's P V.
  std::vector<double> line_;           ///< A row on its way to the output.
};

}  // namespace

Outputs forward(const Call& call) {
  const Shape shape = call.shape();
  const ForwardOperands operands{packed(call.q), packed_transposed(call.k), packed(call.v)};
  Outputs outputs{Tensor::zeros(call.q.dtype(), shape.out_dims()), Tensor::zeros(DType::fp32, shape.lse_dims())};
  const Index q_tiles = call.mask.q_tiles();
  parallel_for(shape.batch * shape.q_heads * q_tiles, [&](Index task) {
    const Index head = task / q_tiles;
    ForwardStrip(call, operands, head / shape.q_heads, head % shape.q_heads, task % q_tiles).run(outputs);
  });
  return outputs;
}

}  // namespace attnparity::faulty
