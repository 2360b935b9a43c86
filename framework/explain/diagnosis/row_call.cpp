#include "framework/explain/diagnosis/row_call.hpp"

#include <algorithm>
#include <numeric>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/gemm.hpp"

namespace attnparity::inline explain {
namespace {

void convert(HeadMatrix& head) {
  const Index count = head.source.size(2);
  const Index dim = head.source.size(3);
  resize_in_pieces(head.elements, count * dim);
  head.norms.resize(count);
  std::vector<double> row(dim);
  for (Index j = 0; j < count; ++j) {
    head.source.read({0, 0, j}, row);
    const double norm = std::sqrt(std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0));
    head.norms[j] = std::isfinite(norm) ? norm : std::numeric_limits<double>::quiet_NaN();
    if (!std::isfinite(norm)) continue;
    head.largest_norm = std::max(head.largest_norm, norm);
    for (Index c = 0; c < dim; ++c) head.elements[head.transposed ? c * count + j : j * dim + c] = row[c];
  }
}

/// Turns scores into weights, and returns their LSE.
double softmax(std::vector<double>& scores, double sink) {
  const double top = std::max(std::ranges::max(scores), sink);
  double sum = std::exp(sink - top);
  for (double& x : scores) sum += x = x == -infinity ? 0 : std::exp(x - top);
  for (double& x : scores) x *= 1 / sum;
  return top + std::log(sum);
}

}  // namespace

HeadMatrix head_matrix(Tensor source, bool transposed) {
  HeadMatrix head{std::move(source), transposed};
  convert(head);
  return head;
}

Descales descales_of(const Problem& problem, Index b, Index kv_head) {
  Descales descales{};
  std::ranges::transform(operand_fields, descales.begin(), [&](const OperandField& field) {
    const std::optional<Tensor>& descale = problem.stored().storage.*field.descale;
    return descale ? descale->at({b, kv_head}) : 1;
  });
  return descales;
}

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == -infinity ? high : high + std::log1p(std::exp(low - high));
}

std::vector<double> RowCall::scores(std::span<double> later_slopes) const {
  throw_if_interrupted();
  std::vector<double> all(dots.size());
  for (Index j = 0; j < key_count(); ++j) all[j] = visible[j] != 0 ? score(j) : -infinity;
  std::ranges::fill(later_slopes, 1);
  if (later_steps == nullptr || later_effect == 0) return all;
  std::vector<double> modified = all;
  later_steps->modify(at.b, at.h, at.i, modified, later_slopes);
  for (Index j = 0; j < key_count(); ++j)
    all[j] = modified[j] == -infinity ? -infinity : std::lerp(all[j], modified[j], later_effect);
  for (double& own : later_slopes) own = std::lerp(1, own, later_effect);
  return all;
}

bool RowCall::got_finite() const {
  return std::ranges::all_of(got, [](double x) { return std::isfinite(x); });
}

void RowCall::attend_to(const HeadMatrix& new_keys, const HeadMatrix& new_values) {
  keys = &new_keys;
  values = &new_values;
  const Index count = std::ssize(keys->norms);
  const Index dim = std::ssize(query);
  dots.resize(count);
  multiply_small({query.data(), 1, dim, dim}, {keys->elements.data(), dim, count, count},
                 {dots.data(), 1, count, count});
  for (Index j = 0; j < count; ++j) dots[j] += 0 * (keys->norms[j] + values->norms[j]);
}

void Prediction::compute(const RowCall& call) {
  throw_if_interrupted();
  const Index dim = std::ssize(call.got);
  out.assign(dim, 0);
  const auto [first, last] = span_of(call.visible);
  sees_a_key = first <= last;
  if (!sees_a_key) return;
  weights = call.weights.empty() ? call.scores() : call.weights;
  lse = call.weights.empty() ? softmax(weights, call.sink) : call.weights_lse;
  const Index count = last + 1 - first;
  const bool has_factors = !call.kept.empty() || call.value_factor(0) != 1;
  applied_.resize(has_factors ? weights.size() : 0);
  for (Index j = first; j <= last && has_factors; ++j) applied_[j] = weights[j] * call.value_factor(j);
  multiply_small({&(has_factors ? applied_ : weights)[first], 1, count, count},
                 {call.value(first).data(), count, dim, dim}, {out.data(), 1, dim, dim});
  for (Index c = 0; c < std::ssize(call.shift); ++c) out[c] += call.shift[c];
}

const HeadMatrix& CallReader::matrix(const Tensor& tensor, Index b, Index head, bool transposed) {
  const std::byte* first = tensor.bytes() + tensor.offset_elems({b, head}) * size_bytes(tensor.dtype());
  for (const HeadMatrix& known : heads_) {
    if (known.source.bytes() == first && known.transposed == transposed && known.source.strides() == tensor.strides()) {
      return known;
    }
  }
  return heads_.emplace_back(head_matrix(tensor.sliced(0, b, b + 1).sliced(1, head, head + 1), transposed));
}

void CallReader::use_kv_head(RowCall& call, Index head) {
  call.attend_to(keys(problem_.k(), call.at.b, head), values(problem_.v(), call.at.b, head));
  call.descales = descales_of(problem_, call.at.b, head);
  call.descales[0] = descales_of(problem_, call.at.b, problem_.shape().kv_head(call.at.h))[0];
}

RowCall CallReader::read(const RowId& at) {
  const Shape& shape = problem_.shape();
  const ScoreTerms& terms = problem_.terms();
  const auto [b, h, i] = at;
  RowCall call;
  call.at = at;
  call.query.resize(shape.head_dim);
  problem_.q().read({b, h, i}, call.query);
  use_kv_head(call, shape.kv_head(h));
  call.scale = problem_.scale();
  call.cap = terms.softcap.value_or(0);
  call.bias.resize(shape.kv_len);
  if (terms.bias) {
    terms.bias->read({b, h, i}, call.bias);
    std::ranges::replace_if(call.bias, [&](double entry) { return hides(entry, *terms.bias); }, 0.0);
  }
  if (terms.alibi_slopes) call.slope = terms.alibi_slopes->at({b, h});
  call.diagonal = i + shape.keys(b) - shape.queries(b);
  if (!later_steps_.empty()) call.later_steps = &later_steps_;
  call.visible = mask_row(problem_.mask(), at);
  call.used_keys = i < shape.queries(b) ? shape.keys(b) : 0;
  if (const std::optional<Dropout>& dropout = problem_.dropout()) {
    std::vector<double> kept(shape.kv_len);
    dropout->kept.value().read({b, h, i}, kept);
    std::ranges::transform(kept, std::back_inserter(call.kept), [](double x) { return x != 0 ? 1 : 0; });
    call.kept_factor = dropout->factor();
  }
  if (terms.sinks) call.sink = terms.sinks->at({h});
  call.got.resize(shape.value_dim);
  outputs_.out.read({b, h, i}, call.got);
  if (outputs_.lse) call.got_lse = outputs_.lse->at({b, h, i});
  return call;
}

KeySpan span_of(const std::vector<std::uint8_t>& visible) {
  return {std::ranges::find(visible, 1) - visible.begin(),
          visible.rend() - std::find(visible.rbegin(), visible.rend(), 1) - 1};
}

std::vector<std::uint8_t> mask_row(const Mask& mask, const RowId& at, Index queries, Index keys) {
  const Index kv_len = mask.shape().kv_len;
  std::vector<std::uint8_t> visited(kv_len);
  const Index first_row = at.i % mask_tile / queries * queries;
  for (Index kv_tile = 0; kv_tile < mask.kv_tiles(); ++kv_tile) {
    const MaskRegion tile = mask.region(at.b, at.h, at.i / mask_tile, kv_tile);
    TileBits bits = mask.bitmap(tile);
    for (Index i = first_row + 1; i < first_row + queries; ++i) {
      std::ranges::transform(bits.rows[first_row], bits.rows[i], bits.rows[first_row].begin(), std::bit_or{});
    }
    for (Index j = tile.kv_begin; j < tile.kv_end; ++j) {
      if (visited[j] != 0 || !bits.test(first_row, j - tile.kv_begin)) continue;
      const Index begin = j / keys * keys;
      std::fill_n(&visited[begin], std::min(keys, kv_len - begin), 1);
    }
  }
  return visited;
}

}  // namespace attnparity::inline explain
