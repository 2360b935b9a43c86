#include "framework/explain/diagnosis/row_call.hpp"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/base/linalg/vectorised.hpp"
#include "framework/base/tensor/row_products.hpp"

namespace attnparity::inline explain {
namespace {

/// Turns scores into weights, and returns their LSE.
ATTNPARITY_VECTORISED double softmax(std::span<double> scores, double sink) {
  const double top = std::max(vector_math::largest(scores), sink);
  const double sum = std::exp(sink - top) + vector_math::exponentiate(scores, top, scores);
  for (double& x : scores) x *= 1 / sum;
  return top + std::log(sum);
}

}  // namespace

ATTNPARITY_VECTORISED double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t c = 0; c < a.size(); ++c) sum += a[c] * b[c];
  return sum;
}

HeadMatrix::HeadMatrix(const Tensor& head) : source(head.stride(3) == 1 ? head : head.clone()), norms(head.size(2)) {
  std::vector<double> values(head.size(3));
  for (Index j = 0; j < std::ssize(norms); ++j) {
    source.read({0, 0, j}, values);
    norms[j] = std::sqrt(sum_of_squares(values));
    if (std::isfinite(norms[j])) {
      largest_norm = std::max(largest_norm, norms[j]);
    } else {
      norms[j] = std::numeric_limits<double>::quiet_NaN();
      is_finite = false;
    }
  }
}

std::span<const double> HeadMatrix::row(Index j) const {
  thread_local std::vector<double> values;
  values.resize(source.size(3));
  std::isnan(norms[j]) ? void(std::ranges::fill(values, 0)) : source.read({0, 0, j}, values);
  return values;
}

void HeadMatrix::sum(Index first, std::span<const double> weights, std::span<double> out, bool is_rough) const {
  std::vector<double> kept(weights.begin(), is_finite ? weights.begin() : weights.end());
  for (Index j = 0; j < std::ssize(kept); ++j) kept[j] = std::isnan(norms[first + j]) ? 0 * kept[j] : kept[j];
  // fp32 must neither overflow, nor lose a small weight on a huge value.
  const bool in_fp32 = is_rough && is_16_bit_float(source.dtype()) && largest_norm > 0x1p-30 && largest_norm < 0x1p30;
  sum_rows(source, first, is_finite ? weights : kept, out, in_fp32);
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

ATTNPARITY_VECTORISED std::vector<double> RowCall::scaled_dots() const {
  std::vector<double> all(dots.size());
  std::ranges::transform(dots, all.begin(), [factor = scale](double dot) { return factor * dot; });
  return all;
}

ATTNPARITY_VECTORISED void RowCall::apply_cap(std::span<double> scores) const {
  const double limit = cap;
  if (!(limit > 0)) return;
  for (double& x : scores) x /= limit;
  vector_math::tanh(scores);
  for (double& x : scores) x *= limit;
}

ATTNPARITY_VECTORISED void RowCall::add_terms(std::span<double> scores) const {
  const auto from = static_cast<int>(diagonal);
  const double per_key = slope;
  const double* terms = bias.data();
  for (int j = 0; j < static_cast<int>(scores.size()); ++j) scores[j] += terms[j] - per_key * std::abs(from - j);
}

std::vector<double> RowCall::own_scores() const {
  std::vector<double> all = scaled_dots();
  apply_cap(all);
  add_terms(all);
  return all;
}

ATTNPARITY_VECTORISED std::vector<double> RowCall::scores(std::span<double> later_slopes) const {
  throw_if_interrupted();
  std::vector<double> all = own_scores();
  std::ranges::transform(all, visible, all.begin(),
                         [](double x, std::uint8_t seen) { return seen != 0 ? x : -infinity; });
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
  dots.resize(count);
  dot_rows(keys->source, query, dots);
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
  const bool has_factors = call.has_value_factors();
  applied_.resize(has_factors ? weights.size() : 0);
  for (Index j = first; j <= last && has_factors; ++j) applied_[j] = weights[j] * call.value_factor(j);
  call.values->sum(first, std::span(has_factors ? applied_ : weights).subspan(first, count), out, true);
  for (Index c = 0; c < std::ssize(call.shift); ++c) out[c] += call.shift[c];
}

const HeadMatrix& CallReader::head(const Tensor& tensor, Index b, Index number) {
  const Tensor view = tensor.sliced(0, b, b + 1).sliced(1, number, number + 1);
  return heads_.try_emplace({view.bytes(), view.strides(), view.shape()}, view).first->second;
}

void CallReader::use_kv_head(RowCall& call, Index number) {
  call.attend_to(head(problem_.k(), call.at.b, number), head(problem_.v(), call.at.b, number));
  call.descales = descales_of(problem_, call.at.b, number);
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
  const std::string_view keys(reinterpret_cast<const char*>(visible.data()), visible.size());
  const auto* last = static_cast<const char*>(memrchr(keys.data(), 1, keys.size()));
  return last == nullptr ? KeySpan{std::ssize(keys), -1}
                         : KeySpan{static_cast<Index>(keys.find(1)), last - keys.data()};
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
