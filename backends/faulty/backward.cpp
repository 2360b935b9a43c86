#include <algorithm>
#include <numeric>

#include "backends/faulty/kernel.hpp"
#include "backends/faulty/tiles.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity::faulty {
namespace {

/// The tile of queries that a stale delta is left over from.
constexpr Index delta_tile = 64;

/// All packed. dq, dk and dv are running sums, not yet scaled.
struct BackwardOperands {
  Tensor q;
  Tensor k;
  Tensor k_transposed;
  Tensor v_transposed;
  Tensor out;
  Tensor lse;
  Tensor dout;
  Tensor dq;
  Tensor dk;
  Tensor dv;
};

float delta_of(const BackwardSteps& steps, const BackwardOperands& operands, Index b, Index h, Index q_idx) {
  if (steps.delta == BackwardSteps::Delta::dropped) return 0;
  if (steps.delta == BackwardSteps::Delta::first_head) h = 0;
  if (steps.delta == BackwardSteps::Delta::first_tile) q_idx %= delta_tile;
  const float* out = head_matrix(operands.out, b, h).row(q_idx);
  const Index channels = std::min(operands.out.size(3), steps.delta_channels);
  return std::inner_product(out, out + channels, head_matrix(operands.dout, b, h).row(q_idx), 0.0F);
}

bool reaches_keys(BackwardSteps::Group group, Index h, const Shape& shape) {
  const Index size = shape.q_heads / shape.kv_heads;
  if (group == BackwardSteps::Group::all || size == 1) return true;
  return (h % size == size - 1) == (group == BackwardSteps::Group::last);
}

/// What one row of mask tiles of one head adds to the gradients.
class BackwardStrip {
 public:
  BackwardStrip(const Call& call, const BackwardOperands& operands, Index b, Index h, Index q_tile)
      : call_(call),
        operands_(operands),
        scores_(call, b, h),
        shape_(call.shape()),
        region_(call.mask.region(b, h, q_tile, 0)),
        rows_(region_.queries()),
        kv_head_(call.kv_head(h, shape_)),
        visible_(rows_ * shape_.kv_len),
        p_(rows_ * call.steps.tile_keys),
        ds_(p_.size()) {
    write_dense_rows(call.mask, b, h, q_tile, visible_);
    for (Index i = region_.q_begin; i < region_.q_end; ++i) {
      delta_.push_back(delta_of(call.backward, operands, b, h, i));
      const auto lse = static_cast<float>(operands.lse.at({b, h, i}));
      lse_.push_back(lse == -never ? never : lse);  // Every weight of a row that saw no key is then 0.
    }
  }

  void run() {
    for (Index first = 0; first < shape_.kv_len; first += call_.steps.tile_keys) {
      throw_if_interrupted();
      const Index keys = std::min(call_.steps.tile_keys, shape_.kv_len - first);
      if (any_set({&visible_[first], rows_, keys, shape_.kv_len})) add_tile(first, keys);
    }
  }

 private:
  MatrixView<float> of_queries(const Tensor& tensor) const {
    return head_matrix(tensor, region_.b, region_.h).block(region_.q_begin, 0, rows_, tensor.size(3));
  }

  void add_tile(Index first, Index keys) {
    const auto of_keys = [&](const Tensor& tensor) {
      return head_matrix(tensor, region_.b, kv_head_).block(first, 0, keys, tensor.size(3));
    };
    const auto of_columns = [&](const Tensor& transposed) {
      return head_matrix(transposed, region_.b, kv_head_).block(0, first, transposed.size(2), keys);
    };
    const MatrixView<float> p{p_.data(), rows_, keys, keys};
    const MatrixView<float> ds{ds_.data(), rows_, keys, keys};
    multiply_small(of_queries(operands_.q), of_columns(operands_.k_transposed), p);
    multiply_small(of_queries(operands_.dout), of_columns(operands_.v_transposed), ds);
    for (Index i = 0; i < rows_; ++i) to_factors(i, first, std::span(p.row(i), keys), std::span(ds.row(i), keys));

    accumulate(multiply_add, ds, of_keys(operands_.k), of_queries(operands_.dq));
    if (!reaches_keys(call_.backward.group, region_.h, shape_)) return;
    accumulate(multiply_add_transposed, ds, of_queries(operands_.q), of_keys(operands_.dk));
    accumulate(multiply_add_transposed, p, of_queries(operands_.dout), of_keys(operands_.dv));
  }

  /// Turns a row of q.k into P, and its row of dP into dS.
  void to_factors(Index i, Index first, std::span<float> dots, std::span<float> gradients) {
    scores_.from_dots(dots, region_.q_begin + i, first);
    const std::uint8_t* shown = &visible_[i * shape_.kv_len + first];
    const float hidden = call_.steps.hidden_score;
    const float lse = lse_[i];
    const float delta = delta_[i];
    float* p = dots.data();
    float* ds = gradients.data();
    const Index keys = std::ssize(dots);
#pragma omp simd
    for (Index j = 0; j < keys; ++j) {
      const float score = p[j];
      p[j] = tile_exp((shown[j] != 0 ? score : hidden) - lse);
      ds[j] = p[j] * (ds[j] - delta);
    }
    if (call_.backward.cap_slope) scores_.apply_cap_slope(gradients);
    round_factors(dots, call_.q.dtype());
    round_factors(gradients, call_.q.dtype());
  }

  /// A tile's product is summed on its own first, so no chain of additions is longer than a tile.
  void accumulate(void (*multiply)(MatrixView<const float>, MatrixView<const float>, MatrixView<float>, Form),
                  MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> sums) {
    product_.assign(sums.rows * sums.cols, 0);
    multiply(a, b, {product_.data(), sums.rows, sums.cols, sums.cols}, Form::plain);
    add_to(sums.data, product_);
  }

  const Call& call_;
  const BackwardOperands& operands_;
  Scores scores_;
  Shape shape_;
  MaskRegion region_;
  Index rows_;
  Index kv_head_;
  std::vector<std::uint8_t> visible_;  ///< [rows, Lk].
  std::vector<float> p_;               ///< [rows, keys]: q.k, then P.
  std::vector<float> ds_;              ///< [rows, keys]: dP, then dS.
  std::vector<float> delta_;
  std::vector<float> lse_;
  std::vector<float> product_;
};

}  // namespace

Gradients backward(const Call& call, const Outputs& saved, const Tensor& dout) {
  const Shape shape = call.shape();
  const auto zeros = [](const Tensor& input) { return Tensor::zeros(DType::fp32, input.shape()); };
  const BackwardOperands operands{.q = packed(call.q),
                                  .k = packed(call.k),
                                  .k_transposed = packed_transposed(call.k),
                                  .v_transposed = packed_transposed(call.v),
                                  .out = packed(saved.out),
                                  .lse = saved.lse.value(),
                                  .dout = packed(dout),
                                  .dq = zeros(call.q),
                                  .dk = zeros(call.k),
                                  .dv = zeros(call.v)};
  // A task owns one KV head's dK and dV, so the order of their sums is fixed.
  parallel_for(shape.batch * shape.kv_heads, [&](Index task) {
    for (Index h = 0; h < shape.q_heads; ++h) {
      if (call.kv_head(h, shape) != task % shape.kv_heads) continue;
      for (Index tile = 0; tile < call.mask.q_tiles(); ++tile)
        BackwardStrip(call, operands, task / shape.kv_heads, h, tile).run();
    }
  });
  const auto finished = [&](const Tensor& sums, float factor) {
    scale_all(std::span(sums.data<float>(), sums.numel()), factor);
    return sums.to(call.q.dtype());
  };
  const auto scale = static_cast<float>(*call.terms.scale);
  return {finished(operands.dq, scale * call.backward.dq_factor),
          finished(operands.dk, call.backward.scale_dk ? scale : 1), finished(operands.dv, 1)};
}

}  // namespace attnparity::faulty
