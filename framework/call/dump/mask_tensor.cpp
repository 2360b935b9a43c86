#include "framework/call/dump/mask_tensor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/values.hpp"

namespace attnparity::inline call {
namespace {

/// Above the -10,000 of BERT and GPT-2, even as bf16 rounds it, and far below any learnt bias.
constexpr double meant_to_hide = -9000;

/// Nothing unless `axes` names each axis of `mask`, in order.
std::optional<Tensor> spread(Tensor mask, std::string_view axes) {
  if (std::ssize(axes) != mask.rank()) return std::nullopt;
  constexpr std::string_view all = "bhqk";
  for (int axis = 0; axis < std::ssize(all); ++axis) {
    if (axes.starts_with(all[axis])) {
      axes.remove_prefix(1);
    } else {
      mask = mask.unsqueezed(axis);
    }
  }
  return axes.empty() ? std::optional(mask) : std::nullopt;
}

/// The largest term among the keys that a row sees, or the first that is too large to hide its key.
double largest_visible_term(const Problem& problem, Index b, Index h, Index q_idx, std::vector<double>& terms) {
  problem.terms().bias->read({b, h, q_idx}, terms);
  double largest = -infinity;
  for (Index j = 0; j < std::ssize(terms) && largest <= meant_to_hide; ++j) {
    if (terms[j] > largest && problem.mask().visible(b, h, q_idx, j)) largest = terms[j];
  }
  return largest;
}

}  // namespace

Tensor with_mask_axes(const NamedTensor& mask, const MaskShape& shape, const std::optional<std::string>& axes,
                      Doubts& doubts) {
  const std::string dims = format_dims(mask.value.shape());
  if (axes) {
    if (const auto view = spread(mask.value, *axes)) return *view;
    throw InputError(fmt::format("--mask-axes must name each axis of {} {} with b, h, q and k, in that order, got '{}'",
                                 mask.name, dims, *axes));
  }
  // Broadcasting takes the first of 2 axes for the queries, and of 3 for the heads. People also mean the batch.
  const auto batched = spread(mask.value, mask.value.rank() == 2 ? "bk" : "bqk");
  if (!batched || batched->size(0) == 1 || !batched->broadcasts_to(shape.dims())) return mask.value;
  if (!mask.value.broadcasts_to(shape.dims())) return *batched;
  if (mask.value.rank() == 2) {
    throw InputError(
        fmt::format("{} {} is ambiguous, as the batch size equals Lq: give --mask-axes bk for a padding mask "
                    "(batch, Lk), or --mask-axes qk for (Lq, Lk)",
                    mask.name, dims));
  }
  doubts.choices.push_back(
      {"--mask-axes hqk", {{"--mask-axes bqk", [](CallSettings& settings) { settings.mask_axes = "bqk"; }}}});
  doubts.notes.push_back(fmt::format(
      "the mask {} was read as (heads, Lq, Lk); if its first axis is the batch, of the same size, give --mask-axes bqk",
      dims));
  return mask.value;
}

std::vector<Tensor> views_as_mask(const Tensor& tensor, const MaskShape& shape) {
  std::vector<Tensor> views;
  for (const auto& view : {std::optional(tensor), spread(tensor, tensor.rank() == 2 ? "bk" : "bqk")}) {
    if (view && view->broadcasts_to(shape.dims())) views.push_back(view->broadcast_to(shape.dims()));
  }
  return views;
}

bool holds_zeros_and_ones(const Tensor& tensor) {
  return is_float(tensor.dtype()) && every_value(tensor, [](double x) { return x == 0 || x == 1; }) &&
         !every_value(tensor, [](double x) { return x == 0; });
}

Tensor masked_at(const Tensor& term, double threshold) {
  const double highest = std::max(threshold, round_to(threshold, term.dtype()));
  return with_each_value(term, term.dtype(), [&](double x) { return x <= highest ? -infinity : x; });
}

std::optional<FinitelyMaskedRow> finitely_masked_row(const Problem& problem) {
  const std::optional<Tensor>& bias = problem.terms().bias;
  if (!bias || every_value(*bias, [](double x) { return x > meant_to_hide || x == -infinity; })) return std::nullopt;
  const Shape& shape = problem.shape();
  std::vector<double> terms(shape.kv_len);
  for (Index row = 0; row < element_count(shape.lse_dims()); ++row) {
    const Dims at{row / shape.q_len / shape.q_heads, row / shape.q_len % shape.q_heads, row % shape.q_len};
    const double largest = largest_visible_term(problem, at[0], at[1], at[2], terms);
    if (largest != -infinity && largest <= meant_to_hide) return FinitelyMaskedRow{at, largest};
  }
  return std::nullopt;
}

}  // namespace attnparity::inline call
