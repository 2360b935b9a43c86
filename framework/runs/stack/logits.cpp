#include "framework/runs/stack/logits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline runs {
namespace {

void require_logits(const Tensor& logits) {
  if (logits.rank() == 2 && logits.numel() > 0) return;
  throw InputError(fmt::format("logits must be [tokens, candidates], got {}", format_dims(logits.shape())));
}

std::vector<double> row_of(const Tensor& logits, Index token) {
  std::vector<double> row(logits.size(1));
  logits.read({token}, row);
  return row;
}

double log_sum_exp(const std::vector<double>& row) {
  const double largest = std::ranges::max(row);
  double sum = 0;
  for (const double logit : row) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

struct TokenDifference {
  double max_abs = 0;
  double mean_abs = 0;
  double kl = 0;
  bool same_top = false;
};

TokenDifference compare_token(const std::vector<double>& a, const std::vector<double>& b) {
  const double lse_a = log_sum_exp(a);
  const double lse_b = log_sum_exp(b);
  TokenDifference difference;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] == -infinity && b[i] == -infinity) continue;  // A candidate that the model rules out.
    difference.max_abs = std::max(difference.max_abs, std::abs(a[i] - b[i]));
    difference.mean_abs += std::abs(a[i] - b[i]) / static_cast<double>(a.size());
    difference.kl += std::exp(b[i] - lse_b) * ((b[i] - a[i]) - (lse_b - lse_a));
  }
  if (!std::isfinite(difference.mean_abs + lse_a + lse_b)) return {infinity, infinity, infinity, false};
  difference.kl = std::max(difference.kl, 0.0);  // fp64's own rounding can leave it just below.
  difference.same_top = std::ranges::max_element(a) - a.begin() == std::ranges::max_element(b) - b.begin();
  return difference;
}

}  // namespace

LogitComparison compare_logits(const Tensor& a, const Tensor& b) {
  require_logits(a);
  if (a.shape() != b.shape()) {
    throw InputError(fmt::format("logits differ in shape: {} and {}", format_dims(a.shape()), format_dims(b.shape())));
  }
  std::vector<TokenDifference> tokens(a.size(0));
  parallel_for(a.size(0), [&](Index token) { tokens[token] = compare_token(row_of(a, token), row_of(b, token)); });

  const auto count = static_cast<double>(tokens.size());
  LogitComparison result{.tokens = a.size(0)};
  for (const TokenDifference& token : tokens) {
    result.max_abs = std::max(result.max_abs, token.max_abs);
    result.max_kl = std::max(result.max_kl, token.kl);
    result.mean_abs += token.mean_abs / count;
    result.mean_kl += token.kl / count;
  }
  result.top1_agreement = static_cast<double>(std::ranges::count(tokens, true, &TokenDifference::same_top)) / count;
  return result;
}

double cross_entropy(const Tensor& logits, const Tensor& targets) {
  require_logits(logits);
  if (targets.shape() != Dims{logits.size(0)}) {
    throw InputError(fmt::format("targets must have shape [{}], got {}", logits.size(0), format_dims(targets.shape())));
  }
  const std::vector<double> wanted = targets.values();
  if (const double largest = std::ranges::max(wanted); largest >= static_cast<double>(logits.size(1))) {
    throw InputError(fmt::format("a target must be below {}, got {}", logits.size(1), largest));
  }
  std::vector<double> losses(wanted.size());
  parallel_for(logits.size(0), [&](Index token) {
    if (wanted[token] < 0) return;
    const std::vector<double> row = row_of(logits, token);
    losses[token] = log_sum_exp(row) - row[static_cast<std::size_t>(wanted[token])];
  });
  const Index count = std::ranges::count_if(wanted, [](double target) { return target >= 0; });
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(count);
}

}  // namespace attnparity::inline runs
