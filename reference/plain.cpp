#include <Eigen/Core>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "reference/reference.hpp"

namespace attnparity {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Matrix head_of(const Tensor& tensor, Index b, Index h) {
  const std::vector<double> values = tensor.sliced(0, b, b + 1).sliced(1, h, h + 1).values();
  return Eigen::Map<const Matrix>(values.data(), tensor.size(2), tensor.size(3));
}

/// [Lq, Lk], with -inf where the mask hides a key.
Matrix scores(const Problem& problem, Index b, Index h) {
  const Shape& shape = problem.shape();
  const ScoreTerms& terms = problem.terms();
  if (const auto reason = undeclared_features(problem, {"softcap", "bias", "alibi_slopes", "sinks", "packed", "paged",
                                                        "kv_lengths", "quantised_kv", "quantised_q"})) {
    throw InputError("the plain reference " + *reason);
  }
  Matrix s =
      problem.scale() * head_of(problem.q(), b, h).lazyProduct(head_of(problem.k(), b, shape.kv_head(h)).transpose());
  for (Index i = 0; i < shape.q_len; ++i) {
    for (Index j = 0; j < shape.kv_len; ++j) {
      if (terms.softcap) s(i, j) = *terms.softcap * std::tanh(s(i, j) / *terms.softcap);
      if (terms.bias) s(i, j) += terms.bias->at({b, h, i, j});
      if (terms.alibi_slopes)
        s(i, j) -= terms.alibi_slopes->at({b, h}) * std::abs(i + shape.keys(b) - shape.queries(b) - j);
      if (!problem.mask().visible(b, h, i, j)) s(i, j) = -infinity;
    }
  }
  return s;
}

/// How a score changes with its q.k: the scale, times the softcap's slope.
double score_slope(const Problem& problem, double product) {
  const std::optional<double>& softcap = problem.terms().softcap;
  return softcap ? problem.scale() / std::pow(std::cosh(problem.scale() * product / *softcap), 2) : problem.scale();
}

/// The matrix of one head of a contiguous fp64 tensor, to write to.
Eigen::Map<Matrix> head_in(const Tensor& tensor, Index b, Index h) {
  return {tensor.data<double>() + tensor.offset_elems({b, h}), tensor.size(2), tensor.size(3)};
}

/// Adds what one query head gives. Hidden pairs are left out, as their keys and values may be NaN.
void add_gradients(const Problem& problem, Index b, Index h, const Gradients& gradients) {
  const Shape& shape = problem.shape();
  const Matrix s = scores(problem, b, h);
  const Matrix q = head_of(problem.q(), b, h);
  const Matrix k = head_of(problem.k(), b, shape.kv_head(h));
  const Matrix v = head_of(problem.v(), b, shape.kv_head(h));
  const Matrix dout = head_of(*problem.dout(), b, h);
  auto dq = head_in(*gradients.dq, b, h);
  auto dk = head_in(*gradients.dk, b, shape.kv_head(h));
  auto dv = head_in(*gradients.dv, b, shape.kv_head(h));
  const double sink = problem.terms().sinks ? problem.terms().sinks->at({h}) : -infinity;
  for (Index i = 0; i < shape.q_len; ++i) {
    const double top = std::max(s.row(i).maxCoeff(), sink);
    Eigen::RowVectorXd p = s.row(i).unaryExpr([&](double score) { return std::exp(score - top); });
    p /= p.sum() + std::exp(sink - top);
    const Eigen::RowVectorXd dp = dout.row(i).lazyProduct(v.transpose());
    const double delta = (s.row(i).array() == -infinity).select(0, p.array() * dp.array()).sum();
    for (Index j = 0; j < shape.kv_len; ++j) {
      if (s(i, j) == -infinity) continue;
      const double dproduct = p(j) * (dp(j) - delta) * score_slope(problem, q.row(i).dot(k.row(j)));
      dq.row(i) += dproduct * k.row(j);
      dk.row(j) += dproduct * q.row(i);
      dv.row(j) += p(j) * dout.row(i);
    }
  }
}

}  // namespace

Outputs plain_attention(const Problem& problem) {
  const Shape& shape = problem.shape();
  Outputs outputs{Tensor::zeros(DType::fp64, shape.out_dims()), Tensor::zeros(DType::fp64, shape.lse_dims())};
  for (Index b = 0; b < shape.batch; ++b) {
    for (Index h = 0; h < shape.q_heads; ++h) {
      const Matrix s = scores(problem, b, h);
      const Matrix v = head_of(problem.v(), b, shape.kv_head(h));
      const double sink = problem.terms().sinks ? problem.terms().sinks->at({h}) : -infinity;
      for (Index i = 0; i < shape.q_len; ++i) {
        const double top = std::max(s.row(i).maxCoeff(), sink);
        Eigen::RowVectorXd out = Eigen::RowVectorXd::Zero(shape.value_dim);
        double sum = top == -infinity ? 1 : std::exp(sink - top);
        for (Index j = 0; j < shape.kv_len; ++j) {
          if (s(i, j) == -infinity) continue;  // A hidden value may be NaN.
          const double weight = std::exp(s(i, j) - top);
          sum += weight;
          out += weight * v.row(j);
        }
        out /= sum;
        outputs.out.write({b, h, i}, {out.data(), static_cast<std::size_t>(out.size())});
        outputs.lse->set({b, h, i}, top + std::log(sum));
      }
    }
  }
  return outputs;
}

Gradients plain_gradients(const Problem& problem) {
  if (!problem.dout()) throw InputError("gradients need a problem with a dout");
  Gradients gradients{Tensor::zeros(DType::fp64, problem.q().shape()), Tensor::zeros(DType::fp64, problem.k().shape()),
                      Tensor::zeros(DType::fp64, problem.v().shape())};
  for (Index b = 0; b < problem.shape().batch; ++b) {
    for (Index h = 0; h < problem.shape().q_heads; ++h) add_gradients(problem, b, h, gradients);
  }
  return gradients;
}

}  // namespace attnparity
