#include "framework/runs/stack/decoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/runs/stack/logits.hpp"
#include "framework/runs/stack/series.hpp"

namespace attnparity::inline runs {
namespace {

constexpr Index vocabulary = 512;
constexpr double log_rope_base = 9.210340371976184;  // ln 10,000.
constexpr double norm_epsilon = 1e-6;

/// At least 64, so that a stack of one tiny head still has something to normalise.
Index model_width(const Shape& shape) { return std::max<Index>(64, shape.q_heads * shape.head_dim); }
Index mlp_width(const Shape& shape) { return model_width(shape) / 4; }
Index qkv_width(const Shape& shape) {
  return (shape.q_heads + shape.kv_heads) * shape.head_dim + shape.kv_heads * shape.value_dim;
}

/// Uniform values of mean 0, four to a hash.
void draw(std::span<double> values, const Random& random, double variance) {
  const double step = std::sqrt(3 * variance) * 0x1p-15;
  std::uint64_t word = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    word = i % 4 == 0 ? random.bits(i / 4) : word >> 16;
    values[i] = (static_cast<std::int16_t>(word) + 0.5) * step;
  }
}

/// A variance of 1 / fan-in keeps the size of what passes through, so Q, K, V and the logits have variance near 1.
void draw_weights(DenseMatrix& weights, const Random& random) {
  parallel_for(weights.rows, [&](Index i) { draw(weights.row(i), random.stream(i), 1.0 / weights.rows); });
}

std::vector<std::complex<double>> rope_rotations(Index length, Index pairs) {
  std::vector<std::complex<double>> rotations(length * pairs, 1.0);
  for (Index pair = 0; pair < pairs; ++pair) {
    const auto step = exp_series(std::complex<double>(0, portable_exp(-log_rope_base * pair / pairs)));
    for (Index i = 1; i < length; ++i) rotations[i * pairs + pair] = rotations[(i - 1) * pairs + pair] * step;
  }
  return rotations;
}

/// Turns channels i and i + D / 2 together. The last channel of an odd D stays as it is.
void rotate(std::span<double> head, std::span<const std::complex<double>> rotations) {
  const Index pairs = std::ssize(rotations);
  for (Index i = 0; i < pairs; ++i) {
    const auto turned = std::complex(head[i], head[i + pairs]) * rotations[i];
    head[i] = turned.real();
    head[i + pairs] = turned.imag();
  }
}

void round_all(std::span<double> values, DType dtype) {
  const FloatFormat format = float_format(dtype);
  for (double& value : values) value = round_to(value, format);
}

double silu(double x) { return std::isfinite(x) ? x / (1 + portable_exp(std::clamp(-x, -600.0, 600.0))) : x; }

Index token_count(const Shape& shape) {
  if (shape.q_len == shape.kv_len) return shape.batch * shape.q_len;
  throw InputError(
      fmt::format("a stack of layers needs as many queries as keys, got {} and {}", shape.q_len, shape.kv_len));
}

}  // namespace

Decoder::Decoder(const Problem& pattern, const Random& random)
    : pattern_(pattern),
      random_(random),
      token_count_(token_count(pattern.shape())),
      width_(model_width(pattern.shape())),
      rotations_(rope_rotations(pattern.shape().q_len, pattern.shape().head_dim / 2)),
      qkv_weights_(width_, qkv_width(pattern.shape())),
      out_weights_(pattern.shape().q_heads * pattern.shape().value_dim, width_),
      mlp_weights_(width_, 2 * mlp_width(pattern.shape())),
      down_weights_(mlp_width(pattern.shape()), width_),
      logit_weights_(width_, vocabulary),
      normed_(token_count_, width_),
      qkv_(token_count_, qkv_weights_.cols),
      heads_(token_count_, out_weights_.rows),
      gate_and_up_(token_count_, mlp_weights_.cols),
      gated_(token_count_, down_weights_.rows),
      update_(token_count_, width_) {
  draw_weights(logit_weights_, random_.stream("logits"));
}

double Decoder::memory_bytes(const Shape& shape, Index stacks) {
  const double width = model_width(shape);
  const double tokens = static_cast<double>(shape.batch) * shape.q_len;
  const double columns = qkv_width(shape) + shape.q_heads * shape.value_dim + 3 * mlp_width(shape) + vocabulary;
  return sizeof(double) * (columns * (width + tokens) + (stacks + 2) * tokens * width);
}

Residual Decoder::embed(DType dtype) const {
  const Random tokens = random_.stream("tokens");
  const Random embeddings = random_.stream("embeddings");
  Residual residual{dtype, DenseMatrix(token_count_, width_)};
  parallel_for(token_count_, [&](Index t) {
    draw(residual.tokens.row(t), embeddings.stream(tokens.below(t, vocabulary)), 1);
    round_all(residual.tokens.row(t), dtype);
  });
  return residual;
}

void Decoder::load_layer(Index layer) {
  const Random random = random_.stream(layer);
  draw_weights(qkv_weights_, random.stream("qkv"));
  draw_weights(out_weights_, random.stream("out"));
  draw_weights(mlp_weights_, random.stream("mlp"));
  draw_weights(down_weights_, random.stream("down"));
}

Problem Decoder::attention_problem(const Residual& residual) {
  normalise(residual);
  multiply(normed_.view(), qkv_weights_.view(), qkv_.view());
  const Tensor q = Tensor::zeros(residual.dtype, pattern_.q().shape());
  const Tensor k = Tensor::zeros(residual.dtype, pattern_.k().shape());
  const Tensor v = Tensor::zeros(residual.dtype, pattern_.v().shape());
  const Index length = pattern_.shape().q_len;
  const Index pairs = pattern_.shape().head_dim / 2;
  parallel_for(token_count_, [&](Index t) {
    std::span<double> rest = qkv_.row(t);
    round_all(rest, residual.dtype);
    for (const Tensor* tensor : {&q, &k, &v}) {
      for (Index h = 0; h < tensor->size(1); ++h) {
        const std::span<double> head = rest.first(tensor->size(3));
        if (tensor != &v) rotate(head, std::span(rotations_).subspan(t % length * pairs, pairs));
        tensor->write({t / length, h, t % length}, head);
        rest = rest.subspan(head.size());
      }
    }
  });
  return pattern_.with_inputs(q, k, v);
}

void Decoder::finish_layer(Residual& residual, const Tensor& attention) {
  const Shape& shape = pattern_.shape();
  parallel_for(token_count_, [&](Index t) {
    for (Index h = 0; h < shape.q_heads; ++h) {
      attention.read({t / shape.q_len, h, t % shape.q_len},
                     heads_.row(t).subspan(h * shape.value_dim, shape.value_dim));
    }
  });
  add_product(residual, heads_, out_weights_);

  normalise(residual);
  multiply(normed_.view(), mlp_weights_.view(), gate_and_up_.view());
  parallel_for(token_count_, [&](Index t) {
    const std::span<double> both = gate_and_up_.row(t);
    const std::span<double> gated = gated_.row(t);
    round_all(both, residual.dtype);
    for (Index i = 0; i < gated_.cols; ++i) gated[i] = round_to(silu(both[i]), residual.dtype) * both[gated_.cols + i];
    round_all(gated, residual.dtype);
  });
  add_product(residual, gated_, down_weights_);
}

StackPrediction Decoder::predict(const Residual& residual) {
  normalise(residual);
  DenseMatrix logits(token_count_, vocabulary);
  multiply(normed_.view(), logit_weights_.view(), logits.view());
  const Tensor rounded = Tensor::from_values(residual.dtype, {token_count_, vocabulary}, logits.values);
  const Random random = random_.stream("targets");
  const Tensor targets = Tensor::zeros(DType::i64, {token_count_});
  for (Index t = 0; t < token_count_; ++t) targets.set({t}, random.below(t, vocabulary));
  return {rounded, cross_entropy(rounded, targets)};
}

void Decoder::normalise(const Residual& residual) {
  parallel_for(token_count_, [&](Index t) {
    const std::span<const double> x = residual.tokens.row(t);
    const double gain = 1 / std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / width_ + norm_epsilon);
    std::ranges::transform(x, normed_.row(t).begin(), [&](double value) { return value * gain; });
    round_all(normed_.row(t), residual.dtype);
  });
}

void Decoder::add_product(Residual& residual, DenseMatrix& input, DenseMatrix& weights) {
  multiply(input.view(), weights.view(), update_.view());
  parallel_for(token_count_, [&](Index t) {
    const std::span<double> x = residual.tokens.row(t);
    round_all(update_.row(t), residual.dtype);
    std::ranges::transform(x, update_.row(t), x.begin(), std::plus());
    round_all(x, residual.dtype);
  });
}

}  // namespace attnparity::inline runs
