#include "framework/explain/diagnosis/hypotheses/misread_keys.hpp"

#include <algorithm>

#include "framework/base/core/interruption.hpp"
#include "framework/base/tensor/elements.hpp"

namespace attnparity::inline explain {

Tensor as_pages(const Problem& problem, const Tensor& stored) {
  const Storage& storage = problem.stored().storage;
  return storage.block_table ? stored : storage.cu_seqlens_k ? stored.unsqueezed(0) : stored.permuted({0, 2, 1, 3});
}

KeyAddress own_address(const Problem& problem) {
  return [&storage = problem.stored().storage](const Tensor& pages, Index b, Index j) {
    if (storage.block_table)
      return pages.offset_elems(
          {static_cast<Index>(storage.block_table->at({b, j / pages.size(1)})), j % pages.size(1)});
    return storage.cu_seqlens_k ? pages.offset_elems({0, static_cast<Index>(storage.cu_seqlens_k->at({b})) + j})
                                : pages.offset_elems({b, j});
  };
}

std::vector<HeadMatrix> MisreadKeys::read(Index b, Index kv_head, Index first, Index end) const {
  throw_if_interrupted();
  const std::array both{as_pages(problem_, problem_.stored().k), as_pages(problem_, problem_.stored().v)};
  const KeyAddress own = own_address(problem_);
  const auto is_right = [&](const Tensor& pages) {
    for (Index j = 0; j < end; ++j) {
      if (address_(pages, b, j) != own(pages, b, j)) return false;
    }
    return true;
  };
  if (first == 0 && end <= problem_.shape().keys(b) && std::ranges::all_of(both, is_right)) return {};
  std::vector<HeadMatrix> heads;
  for (const Tensor& pages : both) {
    const double descale = descales_of(problem_, b, kv_head)[1 + heads.size()];
    const auto [lowest, past_highest] = pages.extent();
    const auto is_inside = [&, low = lowest, high = past_highest](Index offset) {
      return offset >= low && offset < high;
    };
    const Tensor values =
        Tensor::zeros(DType::fp64, {1, 1, std::max(end - first, problem_.shape().kv_len), pages.size(3)});
    for (Index j = first; j < end; ++j) {
      const Index address = address_(pages, b, j);
      if (address == address_of_zeros) continue;
      const std::span row(values.data<double>() + (j - first) * pages.size(3), pages.size(3));
      const Index offset = address + kv_head * pages.stride(2);
      if (is_inside(offset) && is_inside(offset + (pages.size(3) - 1) * pages.stride(3))) {
        load_elements(pages.dtype(), pages.bytes() + offset * static_cast<Index>(size_bytes(pages.dtype())),
                      pages.stride(3), row);
      } else {
        std::ranges::fill(row, std::numeric_limits<double>::quiet_NaN());
      }
      for (double& x : row) x *= descale;
    }
    heads.emplace_back(values);
  }
  return heads;
}

bool MisreadKeys::apply(RowCall& call, Index first, Index end) const {
  const Shape& shape = problem_.shape();
  // A score_mod knows no key outside the call. The sample's heads may grow to twice their size, and by 128 MB.
  const Index most =
      call.later_steps != nullptr ? shape.kv_len : 2 * shape.kv_len + (1 << 18) / (shape.head_dim + shape.value_dim);
  if (end - first > most) return false;
  const Index kv_head = shape.kv_head(call.at.h);
  const auto [entry, is_new] = heads_->try_emplace({call.at.b, kv_head});
  if (is_new) entry->second = read(call.at.b, kv_head, first, end);
  call.used_keys = end - first;
  if (entry->second.empty()) return true;
  call.attend_to(entry->second[0], entry->second[1]);
  const auto widen = [&](auto& by_key, int fill) {
    by_key.insert(by_key.begin(), -first, fill);
    by_key.resize(call.key_count(), fill);
  };
  widen(call.bias, 0);
  widen(call.visible, 0);
  if (!call.kept.empty()) widen(call.kept, 1);
  call.diagonal -= first;
  return true;
}

}  // namespace attnparity::inline explain
