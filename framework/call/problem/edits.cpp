#include "framework/call/problem/edits.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace attnparity::inline call {
namespace {

/// The widest load of a GPU, or of SSE.
constexpr Index alignment_bytes = 16;

Problem with_dout_of(const Problem& source, const Problem& problem) {
  return source.dout() ? problem.with_dout(*source.dout()) : problem;
}

/// Zeros in new memory, whose first element has the alignment of `like`'s.
Tensor aligned_like(const Tensor& like, const Dims& shape, const Dims& strides) {
  const auto [begin, end] = Tensor(nullptr, nullptr, like.dtype(), shape, strides).extent();
  const auto item_bytes = static_cast<Index>(size_bytes(like.dtype()));
  const auto memory = std::make_shared<std::vector<std::byte>>((end - begin) * item_bytes + alignment_bytes);
  const auto address = [](const std::byte* byte) { return reinterpret_cast<std::uintptr_t>(byte); };
  std::byte* first = memory->data() - begin * item_bytes;
  return {memory, first + (address(like.bytes()) - address(first)) % alignment_bytes, like.dtype(), shape, strides};
}

Tensor repeated_heads(const Tensor& tensor, Index repeats) {
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  const Index heads_span = strides[1] * shape[1];
  for (const int axis : {0, 2, 3}) strides[axis] *= strides[axis] >= heads_span && heads_span > 0 ? repeats : 1;
  shape[1] *= repeats;
  Tensor repeated = aligned_like(tensor, shape, strides);
  for (Index first = 0; first < repeats; ++first) repeated.sliced(1, first, shape[1], repeats).assign(tensor);
  return repeated;
}

}  // namespace

bool is_contiguous(const Problem& problem) {
  return problem.q().is_contiguous() && problem.k().is_contiguous() && problem.v().is_contiguous();
}

Problem with_terms(const Problem& problem, const ScoreTerms& terms) {
  const auto mask = problem.mask().is_given() ? std::optional(problem.mask()) : std::nullopt;
  return with_dout_of(problem, {problem.q(), problem.k(), problem.v(), mask, terms});
}

Problem with_mask(const Problem& problem, const std::optional<Mask>& mask) {
  return with_dout_of(problem, {problem.q(), problem.k(), problem.v(), mask, problem.terms()});
}

Problem with_packed_inputs(const Problem& problem, const std::vector<int>& order) {
  return with_dout_of(
      problem, problem.with_inputs(packed(problem.q(), order), packed(problem.k(), order), packed(problem.v(), order)));
}

Problem with_repeated_kv_heads(const Problem& problem) {
  const Index repeats = problem.shape().q_heads / problem.shape().kv_heads;
  if (repeats == 1) return problem;
  return with_dout_of(problem,
                      {problem.q(), repeated_heads(problem.k(), repeats), repeated_heads(problem.v(), repeats),
                       problem.mask().is_given() ? std::optional(problem.mask()) : std::nullopt, problem.terms()});
}

bool has_gaps(const Tensor& view) {
  const auto [begin, end] = view.extent();
  return end - begin > view.unbroadcast().numel();
}

std::vector<int> memory_order(const Tensor& view) {
  std::vector<int> order(view.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return std::abs(view.stride(axis)); });
  return order;
}

Tensor packed(const Tensor& values, const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int place = 0; const int axis : order) inverse[axis] = place++;
  return values.permuted(order).clone().permuted(inverse);
}

Tensor stored_like(const Tensor& view, const Tensor& values, Gaps gaps) {
  const auto [begin, end] = view.extent();
  const auto item_bytes = static_cast<Index>(size_bytes(view.dtype()));
  const Tensor stored = aligned_like(view, view.shape(), view.strides());
  if (gaps == Gaps::kept) {
    std::memcpy(stored.bytes() + begin * item_bytes, view.bytes() + begin * item_bytes, (end - begin) * item_bytes);
  }

  const Tensor wanted = values.to(view.dtype()).broadcast_to(view.shape());
  Tensor part = wanted;
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (stored.stride(axis) == 0) part = part.sliced(axis, 0, 1);
  }
  stored.unbroadcast().assign(part);
  return bit_identical(stored, wanted) ? stored : wanted.clone();
}

}  // namespace attnparity::inline call
