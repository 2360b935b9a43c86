#include "framework/base/tensor/strides.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace attnparity::inline base {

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

std::vector<int> inverse_order(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int place = 0; const int axis : order) inverse[axis] = place++;
  return inverse;
}

Tensor aligned_like(const Tensor& like, const Dims& shape, const Dims& strides) {
  constexpr Index alignment_bytes = 16;  // The widest load of a GPU, or of SSE.
  const auto [begin, end] = Tensor(nullptr, nullptr, like.dtype(), shape, strides).extent();
  const auto item = static_cast<Index>(size_bytes(like.dtype()));
  const auto memory = std::make_shared<std::vector<std::byte>>((end - begin) * item + alignment_bytes);
  const auto address = [](const std::byte* byte) { return reinterpret_cast<std::uintptr_t>(byte); };
  std::byte* first = memory->data() - begin * item;
  return {memory, first + (address(like.bytes()) - address(first)) % alignment_bytes, like.dtype(), shape, strides};
}

Tensor packed(const Tensor& values, const std::vector<int>& order) {
  return values.permuted(order).clone().permuted(inverse_order(order));
}

Tensor stored_like(const Tensor& view, const Tensor& values, Gaps gaps) {
  const auto [begin, end] = view.extent();
  const auto item = static_cast<Index>(size_bytes(view.dtype()));
  const Tensor stored = aligned_like(view, view.shape(), view.strides());
  if (gaps == Gaps::kept) {
    std::memcpy(stored.bytes() + begin * item, view.bytes() + begin * item, (end - begin) * item);
  }

  const Tensor wanted = values.to(view.dtype()).broadcast_to(view.shape());
  Tensor part = wanted;
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (stored.stride(axis) == 0) part = part.sliced(axis, 0, 1);
  }
  stored.unbroadcast().assign(part);
  return bit_identical(stored, wanted) ? stored : wanted.clone();
}

}  // namespace attnparity::inline base
