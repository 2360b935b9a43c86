#include "framework/explain/diagnosis/symptoms.hpp"

#include <algorithm>

#include "framework/base/core/parallel.hpp"
#include "framework/judge/pool.hpp"

namespace attnparity::inline explain {
namespace {

bool has_reference(const Evidence& evidence, Index row) {
  return evidence.expectation.rows[row].visible_keys > 0 &&
         std::ranges::all_of(evidence.centre(row), [](double x) { return std::isfinite(x); });
}

}  // namespace

std::vector<Index> Symptoms::wrong_rows() const {
  std::vector<Index> found;
  for (Index row = 0; row < std::ssize(rows); ++row) {
    if (wrong(row)) found.push_back(row);
  }
  return found;
}

Symptoms symptoms_of(const Evidence& evidence) {
  const Index length = evidence.out.size(2);
  Symptoms symptoms{std::vector(evidence.row_count(), Symptoms::unjudged),
                    std::vector<double>(evidence.row_count() / length)};
  const Limits row_limits(evidence.alpha, evidence.row_count());
  const Limits head_limits(evidence.alpha, std::ssize(symptoms.heads));
  parallel_for(std::ssize(symptoms.heads), [&](Index head) {
    RowView view(evidence);
    Pool pool;
    double worst = 0;
    for (Index row = head * length; row < (head + 1) * length; ++row) {
      if (view.load(row)) {
        const RowMeasures measures = view.measure();
        Pool alone;
        alone.add(measures, evidence.dim());
        if (evidence.expectation.rows[row].is_pooled) pool.add(measures, evidence.dim());
        symptoms.rows[row] = std::max(measures.element, std::sqrt(alone.energy_share(row_limits)));
      } else if (has_reference(evidence, row)) {
        symptoms.rows[row] = infinity;
      }
      worst = std::max(worst, symptoms.rows[row]);
    }
    symptoms.heads[head] = worst > 1 ? worst : std::ranges::max(pool.shares(head_limits));
  });
  return symptoms;
}

Symptoms lse_symptoms(const Failure& failure) {
  const Evidence evidence = failure.evidence();
  const Index length = failure.shape().q_len;
  const std::vector<double> got = failure.outputs.lse->values();
  const FloatFormat format = float_format(failure.outputs.lse->dtype());
  Symptoms symptoms{std::vector(got.size(), Symptoms::unjudged), std::vector<double>(got.size() / length), true};
  for (Index row = 0; row < evidence.row_count(); ++row) {
    if (!has_reference(evidence, row)) continue;
    const double centre = evidence.expectation.lse_centre.data<double>()[row];
    symptoms.rows[row] =
        share_of(std::abs(got[row] - centre), ulp(centre, format) + evidence.expectation.rows[row].lse_allowance);
    symptoms.heads[row / length] = std::max(symptoms.heads[row / length], symptoms.rows[row]);
  }
  return symptoms;
}

}  // namespace attnparity::inline explain
