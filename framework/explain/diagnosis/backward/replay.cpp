#include "framework/explain/diagnosis/backward/replay.hpp"

#include <numeric>

#include "framework/base/linalg/gemm.hpp"
#include "framework/base/tensor/row_products.hpp"
#include "framework/explain/diagnosis/misfit.hpp"

namespace attnparity::inline explain {
namespace {

/// Of P or dS: it is rounded to the input type, and its logit errs as in docs/internals/method.md, with |lse| for |s|.
double relative_variance(const BackwardRow& row) {
  if (row.lse == -infinity) return 0;
  const RowCall& call = row.call;
  const double largest_dot = std::sqrt(sum_of_squares(call.query)) * call.keys->largest_norm;
  const double logit = dot_width(std::ssize(call.query)) * std::abs(call.scale) * largest_dot +
                       2 * fp32_roundoff * (std::abs(row.lse) + 2);
  const double rounding = float_format(call.keys->source.dtype()).unit_roundoff();
  return (rounding * rounding + logit * logit) / 3;
}

/// sums += factor x' y, where each x errs with that relative variance.
void add_products(std::span<const double> x, std::vector<double> y, double factor, double variance,
                  PredictedRows& sums) {
  const Index keys = std::ssize(x);
  const Index dim = std::ssize(y);
  for (double& element : y) element *= factor;
  multiply_add({x.data(), keys, 1, 1}, {y.data(), 1, dim, dim}, {sums.values.data(), keys, dim, dim});
  const double weight = variance * sum_of_squares(y) / static_cast<double>(dim);
  for (Index j = 0; j < keys; ++j) sums.variance[j] += weight * x[j] * x[j];
}

}  // namespace

BackwardRow BackwardReplay::run(const RowId& at, const BackwardVariant& variant) {
  const Problem& problem = failure_.problem();
  const Index keys = problem.shape().kv_len;
  const Index dim = problem.shape().value_dim;
  BackwardRow row{reader_.read(at), problem.shape().kv_head(at.h), failure_.oracle.exact().lse->at({at.b, at.h, at.i})};
  RowCall& call = row.call;
  row.dout.resize(dim);
  problem.dout().value().read({at.b, at.h, at.i}, row.dout);
  row.delta = std::transform_reduce(row.dout.begin(), row.dout.end(), call.got.begin(), 0.0);
  if (!variant.edits_dp) variant.edit(row);
  call.hide_padding();
  if (row.kv_head != problem.shape().kv_head(at.h)) reader_.use_kv_head(call, row.kv_head);
  row.dp = row.ds = std::vector<double>(keys);
  const HeadMatrix& v = reader_.head(problem.v(), at.b, row.kv_head);
  dot_rows(v.source, row.dout, row.dp);
  for (Index j = 0; j < keys && !v.is_finite; ++j) row.dp[j] = std::isnan(v.norms[j]) ? 0 : row.dp[j];
  for (Index j = 0; j < std::ssize(call.kept); ++j) row.dp[j] *= call.keeps(j) ? row.kept_factors[0] : 0;
  std::vector<double> later_slopes(keys);
  row.p = call.scores(later_slopes);
  for (double& x : row.p) x = x == -infinity || row.lse == -infinity ? 0 : std::exp(x - row.lse);
  if (variant.edits_dp) variant.edit(row);
  for (Index j = 0; j < keys; ++j) {
    if (row.p[j] == 0) continue;
    const double tanh = call.cap > 0 && row.cap_slope ? std::tanh(call.scale * call.dots[j] / call.cap) : 0;
    row.ds[j] = row.p[j] * (row.dp[j] - row.delta) * (1 - tanh * tanh) * (row.later_slope ? later_slopes[j] : 1);
  }
  return row;
}

PredictedRows BackwardReplay::dq(const BackwardRow& row) {
  const HeadMatrix& k = reader_.head(failure_.problem().k(), row.call.at.b, row.kv_head);
  const Index keys = std::ssize(row.ds);
  const Index dim = failure_.shape().head_dim;
  const double factor = row.factors[0] * row.call.scale;
  std::vector<double> dq(dim);
  k.sum(0, row.ds, dq, false);
  for (double& x : dq) x *= factor;
  double squares = 0;
  for (Index j = 0; j < keys; ++j) squares += row.ds[j] == 0 ? 0 : std::pow(factor * row.ds[j] * k.norms[j], 2);
  return {dq, {relative_variance(row) * squares / static_cast<double>(dim)}};
}

std::array<PredictedRows, 3> BackwardReplay::group(Index b, Index kv_head, const BackwardVariant& variant) {
  const Shape& shape = failure_.shape();
  std::array<PredictedRows, 3> sums{
      {{},
       {std::vector<double>(shape.kv_len * shape.head_dim), std::vector<double>(shape.kv_len)},
       {std::vector<double>(shape.kv_len * shape.value_dim), std::vector<double>(shape.kv_len)}}};
  for (Index h = 0; h < shape.q_heads; ++h) {
    if (shape.kv_head(h) != kv_head && run({b, h, 0}, variant).kv_head != kv_head) continue;
    for (Index i = 0; i < shape.q_len; ++i) {
      BackwardRow row = run({b, h, i}, variant);
      if (shape.kv_head(h) == kv_head) {
        const PredictedRows own = dq(row);
        sums[0].values.insert(sums[0].values.end(), own.values.begin(), own.values.end());
        sums[0].variance.push_back(own.variance[0]);
      }
      if (row.kv_head != kv_head || i >= shape.queries(b)) continue;
      add_products(row.ds, row.call.query, row.factors[1] * row.call.scale, relative_variance(row), sums[1]);
      for (Index j = 0; j < std::ssize(row.call.kept); ++j) row.p[j] *= row.call.keeps(j) ? row.kept_factors[1] : 0;
      add_products(row.p, row.dout, row.factors[2], relative_variance(row), sums[2]);
    }
  }
  return sums;
}

}  // namespace attnparity::inline explain
