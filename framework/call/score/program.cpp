#include "framework/call/score/program.hpp"

#include <numbers>
#include <numeric>

#include "framework/base/core/memory.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/linalg/vector_math.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {

ScoreProgram::ScoreProgram(const Problem& problem) : problem_(&problem) {
  for (const ScoreField& field : score_fields()) {
    if (field.step != nullptr && field.is_in(problem.terms())) steps_.push_back(field.step);
  }
}

void ScoreProgram::run(ScoreRow& row) const {
  row.clear_details();
  row.scores.resize(row.columns());
  row.widths.resize(row.columns());
  for (const ScoreStep* step : steps_) step->apply(problem_->terms(), problem_->shape(), row);
  if (row.arithmetic.stored.modified && row.is_unsettled) row.store(0);
  if (!row.arithmetic.stored.base_2) return;
  vector_math::scale(row.scores, std::numbers::log2e, row.scores);
  row.store(4 * fp32_roundoff);
  row.multiply(std::numbers::ln2, false);
}

ScoreProgram ScoreProgram::after(const ScoreStep& step) const {
  const auto place = [](const ScoreStep* own) { return std::ranges::find(score_fields(), own, &ScoreField::step); };
  ScoreProgram later = *this;
  std::erase_if(later.steps_, [&](const ScoreStep* own) { return place(own) <= place(&step); });
  return later;
}

void ScoreProgram::modify(Index b, Index h, Index q_idx, std::span<double> scores, std::span<double> slopes) const {
  std::vector<Index> chunks(ceil_div(std::ssize(scores), chunk_keys));
  std::iota(chunks.begin(), chunks.end(), 0);
  thread_local ScoreRow row;
  row.b = b;
  row.h = h;
  row.q_idx = q_idx;
  row.chunks = chunks;
  row.arithmetic.finds_details = !slopes.empty();
  row.scores.assign(scores.begin(), scores.end());
  row.widths.clear();
  row.visible.assign(chunks.size(), 0);
  for (Index j = 0; j < std::ssize(scores); ++j)
    row.visible[j / chunk_keys] |= std::uint64_t{scores[j] != -infinity} << (j % chunk_keys);
  run(row);
  for (Index j = 0; j < std::ssize(scores); ++j) scores[j] = row.sees(j) ? row.scores[j] : -infinity;
  for (Index j = 0; j < std::ssize(slopes); ++j) slopes[j] = row.slopes.empty() ? 1 : row.slopes[j];
}

int ScoreProgram::backward_roundings() const {
  return std::transform_reduce(steps_.begin(), steps_.end(), 0, std::plus{},
                               [](const ScoreStep* step) { return step->backward_roundings; });
}

Problem with_score_mod_as_bias(const Problem& problem) {
  if (!problem.terms().score_mod) return problem;
  const Shape& shape = problem.shape();
  const Dims dims = shape.mask_shape().dims();
  require_memory("a score_mod as a bias of shape " + format_dims(dims),
                 sizeof(float) * static_cast<double>(element_count(dims)));
  const Tensor bias = Tensor::zeros(DType::fp32, dims);
  const Problem only_mod = with_terms(problem, {.score_mod = problem.terms().score_mod});
  const ScoreProgram mod = ScoreProgram(only_mod).after(scale_step);
  parallel_for(element_count(shape.lse_dims()), [&](Index row) {
    const Index b = row / shape.q_len / shape.q_heads;
    const Index h = row / shape.q_len % shape.q_heads;
    const Index q_idx = row % shape.q_len;
    std::vector<double> terms(shape.kv_len);
    if (problem.terms().bias) problem.terms().bias->read({b, h, q_idx}, terms);
    for (Index j = 0; j < shape.kv_len; ++j) terms[j] = problem.mask().visible(b, h, q_idx, j) ? terms[j] : -infinity;
    mod.modify(b, h, q_idx, terms);
    bias.write({b, h, q_idx}, terms);
  });
  ScoreTerms terms = problem.terms();
  terms.score_mod.reset();
  terms.bias = bias;
  return with_terms(problem, terms);
}

}  // namespace attnparity::inline call
