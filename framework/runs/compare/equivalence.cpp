#include "framework/runs/compare/equivalence.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace attnparity::inline runs {
namespace {

double squares_about(std::span<const double> values, double centre) {
  double sum = 0;
  for (const double value : values) sum += (value - centre) * (value - centre);
  return sum;
}

TrainingAnswer answer_for(const TrainingDifference& difference) {
  if (difference.seeds < fewest_seeds) return TrainingAnswer::too_few_runs;
  if (difference.low > difference.noise || difference.high < -difference.noise) return TrainingAnswer::biased;
  const double margin = equivalence_margin * difference.noise;
  const bool is_equivalent = difference.low >= -margin && difference.high <= margin;
  return is_equivalent ? TrainingAnswer::within_noise : TrainingAnswer::too_few_runs;
}

}  // namespace

double student_quantile(double alpha, Index freedom) {
  return quantile(complement(boost::math::students_t(static_cast<double>(freedom)), alpha / 2));
}

// One t interval serves two tests. Bias is a test of a least effect: the mean must be shown to exceed the noise, not
// merely 0, as enough seeds tell any two honest kernels apart. Equivalence is Schuirmann's two one-sided tests.
// Any change of rounding scatters runs at least as the control's does, so a smaller deviation is chance, and is
// raised to the noise. That matters for a coarse metric, whose few differences may all be equal.
TrainingDifference paired_test(TrainingDifference subject, const PairedSamples& samples, double alpha) {
  subject.seeds = std::ssize(samples.differences);
  subject.answer = TrainingAnswer::too_few_runs;
  if (subject.seeds == 0) return subject;
  const auto count = static_cast<double>(subject.seeds);
  subject.mean = std::accumulate(samples.differences.begin(), samples.differences.end(), 0.0) / count;
  subject.noise = std::max(std::sqrt(squares_about(samples.control, 0) / static_cast<double>(samples.control.size())),
                           samples.resolution);
  if (!std::isfinite(subject.mean + subject.noise)) {
    subject.answer = TrainingAnswer::diverged;
  } else if (subject.seeds > 1) {
    const double deviation = std::sqrt(squares_about(samples.differences, subject.mean) / (count - 1));
    const double reach =
        student_quantile(alpha, subject.seeds - 1) * std::max(deviation, subject.noise) / std::sqrt(count);
    subject.low = subject.mean - reach;
    subject.high = subject.mean + reach;
    subject.answer = answer_for(subject);
  }
  return subject;
}

}  // namespace attnparity::inline runs
