#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>
#include <optional>
#include <string>

#include "framework/call/backend/backend.hpp"
#include "framework/call/mask/presets.hpp"
#include "tests/backends/problems.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity::testing {

/// Sets an environment variable, which workers inherit, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    ::setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? ::setenv(name_, old_->c_str(), 1) : ::unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// The largest |actual - expected| / (1 + |expected|), or infinity if a NaN is met. An expected -inf, the LSE of an
/// empty row, is a matter of convention and is passed over.
inline double worst_error(const Tensor& actual, const Tensor& expected) {
  constexpr double worst_possible = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return worst_possible;
  const std::vector<double> got = actual.values();
  const std::vector<double> wanted = expected.values();
  double worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isinf(wanted[i])) continue;
    const double error = std::abs(got[i] - wanted[i]) / (1 + std::abs(wanted[i]));
    worst = std::max(worst, std::isnan(error) ? worst_possible : error);
  }
  return worst;
}

/// The largest error in a gradient over that gradient's largest magnitude, which is taken as at least 1.
inline double worst_gradient_error(const Gradients& actual, const Gradients& expected) {
  double worst = 0;
  for (const auto member : {&Gradients::dq, &Gradients::dk, &Gradients::dv}) {
    const std::vector<double> got = (actual.*member)->values();
    const std::vector<double> wanted = (expected.*member)->values();
    const double size = std::max({1.0, std::ranges::max(wanted), -std::ranges::min(wanted)});
    for (std::size_t i = 0; i < got.size(); ++i) {
      worst = std::max(worst, std::isnan(got[i]) ? HUGE_VAL : std::abs(got[i] - wanted[i]) / size);
    }
  }
  return worst;
}

inline Gradients gradients_of(Backend& backend, const Problem& problem) {
  return backend.backward(problem, backend.run(problem));
}

/// Masks, shapes, layouts and terms that PyTorch's SDPA can express, by name.
inline std::map<std::string, Problem> sdpa_cases(DType dtype) {
  const Shape wide{2, 4, 2, 37, 150, 8, 8};
  const Shape tall{1, 2, 1, 140, 19, 8, 8};
  const MaskShape shape = wide.mask_shape();
  const auto on = [&](const Shape& of, const std::optional<Mask>& mask, const ScoreTerms& terms = {}) {
    return normal_problem(dtype, of, 1, mask, terms);
  };
  const auto scattered = [](Index b, Index h, Index i, Index j) { return (3 * b + h + i * j) % 5 != 0; };
  const Mask causal = causal_mask(shape, Alignment::top_left);
  const Tensor slopes = normal_tensor(DType::fp32, {2, 4}, 7, 0.01, 0.05);
  const Tensor bias = normal_tensor(DType::fp32, {4, 37, 150}, 8);
  const Tensor hiding = normal_tensor(DType::bf16, {2, 1, 1, 150}, 9);
  hiding.set({1, 0, 0, 3}, -std::numeric_limits<double>::infinity());
  const Tensor packed = normal_tensor(dtype, {2, 50, 3, 24}, 10).permuted({0, 2, 1, 3});
  return {
      {"no mask", on(wide, {})},
      {"one query, one key", on({}, {})},
      {"causal, top-left", on(wide, causal)},
      {"causal, top-left, tall", on(tall, causal_mask(tall.mask_shape(), Alignment::top_left))},
      {"causal, bottom-right", on(wide, causal_mask(shape, Alignment::bottom_right))},
      {"empty rows", on(tall, causal_mask(tall.mask_shape(), Alignment::bottom_right))},
      {"all hidden", on(wide, Mask::from_callable(shape, [](Index, Index, Index, Index) { return false; }))},
      {"window", on(wide, window_mask(shape, 20, 3, Alignment::bottom_right))},
      {"padding", on(wide, padding_mask(shape, {150, 11}, Side::left))},
      {"by batch and head", on(wide, Mask::from_callable(shape, scattered))},
      {"scale", on(wide, causal, {.scale = 0.2})},
      {"ALiBi", on(wide, {}, {.alibi_slopes = slopes})},
      {"ALiBi and bias, causal", on(wide, causal, {.alibi_slopes = slopes, .bias = bias})},
      {"a bias that hides", on(wide, {}, {.bias = hiding})},
      {"a bias per query", on(wide, {}, {.bias = normal_tensor(DType::fp32, {37, 1}, 11)})},
      {"packed q, k and v", Problem(packed.sliced(3, 0, 8), packed.sliced(3, 8, 16), packed.sliced(3, 16, 24))},
      {"one k for all heads", Problem(packed, packed.sliced(1, 0, 1).broadcast_to(packed.shape()), packed)},
  };
}

}  // namespace attnparity::testing
