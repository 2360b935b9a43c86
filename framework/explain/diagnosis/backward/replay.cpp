#include "framework/explain/diagnosis/backward/replay.hpp"

#include <algorithm>
#include <numeric>

#include "framework/base/linalg/gemm.hpp"
#include "framework/explain/diagnosis/misfit.hpp"

namespace attnparity::inline explain {
namespace {

constexpr Index strip_rows = 32;

/// A matrix of zeros that owns its elements.
class Matrix {
 public:
  Matrix(Index rows, Index cols) : cols_(cols), elements_(rows * cols) {}
  std::span<double> row(Index i) { return std::span(elements_).subspan(i * cols_, cols_); }
  MatrixView<const double> view() const { return {elements_.data(), std::ssize(elements_) / cols_, cols_, cols_}; }

 private:
  Index cols_;
  std::vector<double> elements_;
};

/// sums += x' y, where each x of row i errs with the relative variance `errors[i]`.
void add_products(Matrix& x, Matrix& y, std::span<const double> errors, PredictedRows& sums) {
  const Index keys = x.view().cols;
  const Index dim = y.view().cols;
  multiply_add_transposed(x.view(), y.view(), {sums.values.data(), keys, dim, dim});
  for (Index i = 0; i < std::ssize(errors); ++i) {
    const double weight = errors[i] * sum_of_squares(y.row(i)) / static_cast<double>(dim);
    const std::span<const double> factors = x.row(i);
    for (Index j = 0; j < keys; ++j) sums.variance[j] += weight * factors[j] * factors[j];
  }
}

}  // namespace

BackwardReplay::BackwardReplay(const Failure& failure, Index b)
    : problem_(failure.problem()),
      lse_(failure.oracle.exact().lse.value()),
      b_(b),
      reader_(problem_, failure.outputs) {}

BackwardRow BackwardReplay::read(Index h, Index i, const BackwardVariant& variant) {
  const Shape& shape = problem_.shape();
  BackwardRow row{reader_.read({b_, h, i}), lse_.at({b_, h, i}), std::vector<double>(shape.value_dim)};
  problem_.dout().value().read({b_, h, i}, row.dout);
  row.delta = std::transform_reduce(row.dout.begin(), row.dout.end(), row.call.got.begin(), 0.0);
  if (const Index kv_head = variant.kv_head(h, shape); kv_head != shape.kv_head(h)) {
    row.call.attend_to(reader_.keys(problem_.k(), b_, kv_head), reader_.values(problem_.v(), b_, kv_head));
  }
  variant.edit(row);
  return row;
}

// dS includes the scale. The backward pass multiplies by V' and by K, so each is read the way the other is in forward.
void BackwardReplay::factors(const BackwardRow& row, Index kv_head, std::span<double> p, std::span<double> ds) {
  const RowCall& call = row.call;
  const Index keys = call.key_count();
  const Index dim = std::ssize(row.dout);
  multiply_small({row.dout.data(), 1, dim, dim},
                 {reader_.keys(problem_.v(), b_, kv_head).elements.data(), dim, keys, keys},
                 {ds.data(), 1, keys, keys});
  std::vector<double> later_slopes(keys);
  const std::vector<double> scores = call.scores(later_slopes);
  for (Index j = 0; j < keys; ++j) {
    if (scores[j] == -infinity || row.lse == -infinity) {
      p[j] = ds[j] = 0;
      continue;
    }
    const double tanh = call.cap > 0 && row.cap_slope ? std::tanh(call.scale * call.dots[j] / call.cap) : 0;
    p[j] = std::exp(scores[j] - row.lse);
    ds[j] = call.scale * p[j] * (ds[j] - row.delta) * (1 - tanh * tanh) * (row.later_slope ? later_slopes[j] : 1);
  }
}

// A factor is rounded to the input type, and its logit errs by the half-width of docs/internals/method.md, with |s| as
// |lse|.
double BackwardReplay::relative_variance(const BackwardRow& row) const {
  if (row.lse == -infinity) return 0;
  const RowCall& call = row.call;
  const double largest_dot = std::sqrt(sum_of_squares(call.query)) * call.keys->largest_norm;
  const double logit = dot_width(std::ssize(call.query)) * std::abs(call.scale) * largest_dot +
                       2 * fp32_roundoff * (std::abs(row.lse) + 2);
  const double rounding = float_format(problem_.dtype()).unit_roundoff();
  return (rounding * rounding + logit * logit) / 3;
}

PredictedRows BackwardReplay::dq_from(const BackwardRow& row, Index kv_head, std::span<const double> ds) {
  const HeadMatrix& k = reader_.values(problem_.k(), b_, kv_head);
  const Index keys = std::ssize(ds);
  const Index dim = problem_.shape().head_dim;
  std::vector<double> dq(dim);
  multiply_small({ds.data(), 1, keys, keys}, {k.elements.data(), keys, dim, dim}, {dq.data(), 1, dim, dim});
  for (double& x : dq) x *= row.dq_factor;
  double squares = 0;
  for (Index j = 0; j < keys; ++j) squares += ds[j] == 0 ? 0 : ds[j] * ds[j] * k.norms[j] * k.norms[j];
  return {dq, {relative_variance(row) * row.dq_factor * row.dq_factor * squares / static_cast<double>(dim)}};
}

PredictedRows BackwardReplay::dq(const BackwardRow& row, Index kv_head) {
  std::vector<double> p(row.call.key_count());
  std::vector<double> ds(p.size());
  factors(row, kv_head, p, ds);
  return dq_from(row, kv_head, ds);
}

void BackwardReplay::add_strip(Index h, Index first, Index kv_head, const BackwardVariant& variant,
                               std::array<PredictedRows, 3>& sums) {
  auto& [dq, dk, dv] = sums;
  const Shape& shape = problem_.shape();
  const Index read_head = variant.kv_head(h, shape);
  const Index rows = std::min(strip_rows, shape.q_len - first);
  Matrix p(rows, shape.kv_len);
  Matrix ds(rows, shape.kv_len);
  Matrix q(rows, shape.head_dim);
  Matrix dout(rows, shape.value_dim);
  std::vector<double> errors(rows);
  for (Index i = 0; i < rows; ++i) {
    const BackwardRow row = read(h, first + i, variant);
    factors(row, read_head, p.row(i), ds.row(i));
    if (shape.kv_head(h) == kv_head) {
      const PredictedRows of_row = dq_from(row, read_head, ds.row(i));
      dq.values.insert(dq.values.end(), of_row.values.begin(), of_row.values.end());
      dq.variance.push_back(of_row.variance[0]);
    }
    if (!row.reaches_keys) continue;
    std::ranges::transform(row.call.query, q.row(i).begin(), [&](double x) { return x * row.dk_factor; });
    std::ranges::copy(row.dout, dout.row(i).begin());
    errors[i] = relative_variance(row);
  }
  if (read_head != kv_head) return;
  add_products(ds, q, errors, dk);
  add_products(p, dout, errors, dv);
}

std::array<PredictedRows, 3> BackwardReplay::group(Index kv_head, const BackwardVariant& variant) {
  const Shape& shape = problem_.shape();
  const auto of_keys = [&](Index dim) {
    return PredictedRows{std::vector<double>(shape.kv_len * dim), std::vector<double>(shape.kv_len)};
  };
  std::array sums{PredictedRows{}, of_keys(shape.head_dim), of_keys(shape.value_dim)};
  for (Index h = 0; h < shape.q_heads; ++h) {
    if (shape.kv_head(h) != kv_head && variant.kv_head(h, shape) != kv_head) continue;
    for (Index first = 0; first < shape.q_len; first += strip_rows) add_strip(h, first, kv_head, variant, sums);
  }
  return sums;
}

}  // namespace attnparity::inline explain
