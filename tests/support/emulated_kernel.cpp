#include "tests/support/emulated_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity::testing {
namespace {

constexpr float log2e = std::numbers::log2e_v<float>;
constexpr float hidden = -std::numeric_limits<float>::infinity();

float truncated(float x, const FloatFormat& format) {
  const double step = ulp(x, format);
  return static_cast<float>(std::trunc(x / step) * step);
}

/// An attention over some of a row's keys; `lse` is in base 2.
struct Partial {
  std::vector<float> out;
  float lse = hidden;
};

class Call {
 public:
  Call(const Emulation& emulation, const Problem& problem)
      : how_(emulation),
        problem_(problem),
        shape_(problem.shape()),
        format_(float_format(problem.dtype())),
        half_(is_16_bit_float(problem.dtype())),
        k_(operands(problem.k().permuted({0, 1, 3, 2}))),
        v_(operands(problem.v())),
        mask_(dense_mask(problem.mask()).broadcast_to({shape_.batch, shape_.q_heads, shape_.q_len, shape_.kv_len})) {}

  void row(Index b, Index h, Index i, const Outputs& outputs) const {
    const std::vector<float> s = scores(b, h, i);
    std::vector<Partial> partials;
    partials.reserve(how_.splits + 1);
    for (Index split = 0; split < how_.splits; ++split) {
      partials.push_back(
          attend(s, b, h, split * shape_.kv_len / how_.splits, (split + 1) * shape_.kv_len / how_.splits));
    }
    if (const auto& sinks = problem_.terms().sinks) {
      partials.push_back({std::vector<float>(shape_.value_dim), static_cast<float>(sinks->at({h})) * log2e});
    }
    const Partial whole = merged(partials);
    for (Index c = 0; c < shape_.value_dim; ++c) {
      outputs.out.set({b, h, i, c}, how_.truncate_output ? truncated(whole.out[c], format_) : whole.out[c]);
    }
    outputs.lse->set({b, h, i}, whole.lse * std::numbers::ln2_v<float>);
  }

 private:
  float rounded(float x) const { return static_cast<float>(round_to(x, format_)); }
  float operand(float x) const { return how_.tf32 && !half_ ? truncated(x, tf32_format) : x; }

  Tensor operands(const Tensor& tensor) const {
    const Tensor copy = tensor.to(DType::fp64).to(DType::fp32).contiguous();
    for (float& x : std::span(copy.data<float>(), copy.numel())) x = operand(x);
    return copy;
  }

  float exp2(float x) const {
    if (!how_.cubic_exp || !half_ || x < -126) return std::exp2(x);
    const float f = x - std::floor(x);
    return std::ldexp(1 + f * (0.6951169F + f * (0.2276447F + f * 0.0770672F)), static_cast<int>(std::floor(x)));
  }

  /// In log2 units.
  std::vector<float> scores(Index b, Index h, Index i) const {
    const ScoreTerms& terms = problem_.terms();
    const auto scale = static_cast<float>(problem_.scale() * how_.scale_factor);
    std::vector<float> products(shape_.kv_len);
    for (Index c = 0; c < shape_.head_dim; ++c) {
      const auto x = static_cast<float>(problem_.q().at({b, h, i, c}));
      const float q = operand(how_.prescale_q ? rounded(x * scale * log2e) : x);
      const float* k = k_.data<float>() + k_.offset_elems({b, shape_.kv_head(h), c});
      for (Index j = 0; j < shape_.kv_len; ++j) products[j] += q * k[j];
    }
    std::vector<float> s(shape_.kv_len, hidden);
    for (Index j = 0; j < shape_.kv_len; ++j) {
      if (!mask_.data<bool>()[mask_.offset_elems({b, h, i, j})]) continue;
      float x = products[j] * (how_.prescale_q ? std::numbers::ln2_v<float> : scale);
      if (terms.softcap) {
        const auto cap = static_cast<float>(*terms.softcap);
        const float t = std::tanh(x / cap);
        x = cap * (how_.coarse_tanh && half_ ? static_cast<float>(round_to(t * log2e, tf32_format)) / log2e : t);
      }
      if (terms.bias) x += static_cast<float>(terms.bias->at({b, h, i, j}));
      if (terms.alibi_slopes) {
        x -= static_cast<float>(terms.alibi_slopes->at({b, h})) *
             static_cast<float>(std::abs(i + shape_.kv_len - shape_.q_len - j));
      }
      s[j] = (how_.round_scores ? rounded(x) : x) * log2e;
    }
    return s;
  }

  Partial attend(const std::vector<float>& s, Index b, Index h, Index begin, Index end) const {
    Partial partial{std::vector<float>(shape_.value_dim)};
    std::vector<float> step(shape_.value_dim);
    float top = hidden;
    float sum = 0;
    for (Index tile = begin; tile < end; tile += how_.tile_keys) {
      const Index tile_end = std::min(tile + how_.tile_keys, end);
      const float tile_top = *std::max_element(s.begin() + tile, s.begin() + tile_end);
      if (tile_top == hidden) continue;
      const float new_top = tile_top - top > how_.rescale_threshold ? tile_top : top;
      const float rescale = std::exp2(top - new_top);
      top = new_top;
      std::ranges::fill(step, 0.0F);
      sum = sum * rescale + add_keys(std::span(s).subspan(tile, tile_end - tile), top,
                                     v_.data<float>() + v_.offset_elems({b, shape_.kv_head(h), tile}), step);
      if (how_.round_sum) sum = rounded(sum);
      for (Index c = 0; c < shape_.value_dim; ++c) {
        const float total = partial.out[c] * rescale + step[c];
        partial.out[c] = how_.round_accumulator ? rounded(total) : total;
      }
    }
    if (top == hidden) return partial;
    for (float& x : partial.out) x /= sum;
    partial.lse = top + std::log2(sum);
    return partial;
  }

  /// Returns the sum of the weights.
  float add_keys(std::span<const float> s, float top, const float* v, std::vector<float>& out) const {
    float sum = 0;
    for (Index j = 0; j < std::ssize(s); ++j) {
      if (s[j] == hidden) continue;
      const float weight = exp2(s[j] - top);
      const float stored = how_.truncate_weights ? truncated(weight, format_)
                           : how_.round_weights  ? rounded(weight)
                                                 : weight;
      sum += how_.sum_rounded_weights ? stored : weight;
      const float factor = operand(stored);
      for (Index c = 0; c < shape_.value_dim; ++c) out[c] += factor * v[j * shape_.value_dim + c];
    }
    return sum;
  }

  /// As split-KV kernels do: through the rounded LSE of the whole.
  Partial merged(const std::vector<Partial>& partials) const {
    if (partials.size() == 1) return partials[0];
    Partial whole{std::vector<float>(shape_.value_dim)};
    const float top = std::ranges::max(partials, {}, &Partial::lse).lse;
    if (top == hidden) return whole;
    float sum = 0;
    for (const Partial& partial : partials) sum += std::exp2(partial.lse - top);
    whole.lse = top + std::log2(sum);
    for (const Partial& partial : partials) {
      const float weight = std::exp2(partial.lse - whole.lse);
      for (Index c = 0; c < shape_.value_dim; ++c) {
        whole.out[c] += weight * (how_.round_partials ? rounded(partial.out[c]) : partial.out[c]);
      }
    }
    return whole;
  }

  const Emulation& how_;
  const Problem& problem_;
  Shape shape_;
  FloatFormat format_;
  bool half_;
  Tensor k_;  ///< Transposed.
  Tensor v_;
  Tensor mask_;
};

class EmulatedKernel final : public Backend {
 public:
  explicit EmulatedKernel(Emulation emulation) : emulation_(std::move(emulation)) {}
  std::string name() const override { return emulation_.name; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return emulation_.profile; }
  Features features() const override { return {"softcap", "bias", "alibi_slopes", "sinks"}; }

  Outputs run(const Problem& problem) override {
    const Shape& shape = problem.shape();
    Outputs outputs{Tensor::zeros(problem.dtype(), shape.out_dims()), Tensor::zeros(DType::fp32, shape.lse_dims())};
    const Call call(emulation_, problem);
    parallel_for(shape.batch * shape.q_heads * shape.q_len, [&](Index row) {
      const Index head = row / shape.q_len;
      call.row(head / shape.q_heads, head % shape.q_heads, row % shape.q_len, outputs);
    });
    return outputs;
  }

 private:
  Emulation emulation_;
};

}  // namespace

std::unique_ptr<Backend> make_emulated_kernel(const Emulation& emulation) {
  return std::make_unique<EmulatedKernel>(emulation);
}

std::vector<Emulation> honest_emulations() {
  return {
      {.name = "split-kv", .splits = 5},
      {.name = "rounded-sum", .tile_keys = 32, .sum_rounded_weights = true},
      {.name = "lazy-cubic", .tile_keys = 128, .rescale_threshold = 8, .cubic_exp = true, .coarse_tanh = true},
      {.name = "prescaled", .profile = named_profile("prescaled"), .prescale_q = true},
      {.name = "key-by-key", .profile = named_profile("exact"), .tile_keys = 1, .round_weights = false},
      {.name = "16-bit-partials",
       .profile = named_profile("fused+rounded-partials"),
       .splits = 3,
       .round_partials = true},
      {.name = "tf32", .profile = named_profile("fused+tf32"), .tf32 = true},
  };
}

}  // namespace attnparity::testing
