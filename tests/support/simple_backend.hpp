#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "framework/base/numeric/rounding.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity::testing {

/// Attention in fp32, row by row, rounding scores and weights where its profile says. It shares no code with the
/// oracle or the noise model. Of the score terms it knows only the scale.
class SimpleBackend final : public Backend {
 public:
  explicit SimpleBackend(std::string name, std::string_view profile = "fused")
      : name_(std::move(name)), profile_(named_profile(profile)) {}

  double scale_factor = 1;
  std::optional<std::string> refusal;
  /// Called with the number of the call, from 0, to spoil its outputs or throw.
  std::function<void(Index call, Outputs&)> tamper = [](Index, Outputs&) {};
  std::vector<Problem> calls;

  std::string name() const override { return name_; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return profile_; }
  Features features() const override { return all_features(); }
  std::optional<std::string> obstacle(const Problem&) override { return refusal; }

  Outputs run(const Problem& problem) override {
    calls.push_back(problem);
    const Shape& shape = problem.shape();
    const Problem wide = problem.with_inputs(widened(problem.q()), widened(problem.k()), widened(problem.v()));
    Outputs outputs{Tensor::zeros(problem.dtype(), shape.out_dims())};
    for (Index b = 0; b < shape.batch; ++b) {
      for (Index h = 0; h < shape.q_heads; ++h) {
        for (Index i = 0; i < shape.q_len; ++i) outputs.out.write({b, h, i}, row(wide, problem.dtype(), b, h, i));
      }
    }
    tamper(std::ssize(calls) - 1, outputs);
    return outputs;
  }

 private:
  static Tensor widened(const Tensor& tensor) { return tensor.to(DType::fp32).contiguous(); }
  static const float* start(const Tensor& tensor, Index b, Index h, Index i) {
    return tensor.data<float>() + tensor.offset_elems({b, h, i});
  }

  std::vector<double> row(const Problem& wide, DType dtype, Index b, Index h, Index i) const {
    const Shape& shape = wide.shape();
    const float* q = start(wide.q(), b, h, i);
    const float* k = start(wide.k(), b, shape.kv_head(h), 0);
    const float* v = start(wide.v(), b, shape.kv_head(h), 0);
    const DType score_type = profile_.rounds_scores() ? dtype : DType::fp32;
    const DType weight_type = profile_.rounds_weights() ? dtype : DType::fp32;
    std::vector<float> scores(shape.kv_len, -infinity);
    for (Index j = 0; j < shape.kv_len; ++j) {
      if (!wide.mask().visible(b, h, i, j)) continue;
      const float product = std::inner_product(q, q + shape.head_dim, k + j * shape.head_dim, 0.0F);
      scores[j] = round_to(round_to(product, score_type) * wide.scale() * scale_factor, score_type);
    }
    const float top = std::ranges::max(scores);
    std::vector<float> sums(shape.value_dim);
    float total = 0;
    for (Index j = 0; j < shape.kv_len; ++j) {
      if (scores[j] == -infinity) continue;
      const float weight = std::exp(scores[j] - top);
      const float rounded = round_to(weight, weight_type);
      total += weight;
      for (Index d = 0; d < shape.value_dim; ++d) sums[d] += rounded * v[j * shape.value_dim + d];
    }
    // A row that sees no key gives 1: a convention of its own, as eager attention has.
    for (float& sum : sums) sum = total > 0 ? sum / total : 1;
    return {sums.begin(), sums.end()};
  }

  std::string name_;
  Profile profile_;
};

}  // namespace attnparity::testing
