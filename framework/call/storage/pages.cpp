#include "framework/call/storage/pages.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "framework/base/tensor/strides.hpp"
#include "framework/call/storage/padding.hpp"

namespace attnparity::inline call {

std::vector<Index> pages_of(const Resolved& call, Index b) {
  std::vector<Index> pages(ceil_div(call.shape.keys(b), call.operands.k.size(1)));
  for (Index i = 0; i < std::ssize(pages); ++i)
    pages[i] = static_cast<Index>(call.operands.storage.block_table->at({b, i}));
  return pages;
}

std::vector<Index> live_pages(const Resolved& call) {
  constexpr Index small_pool_elems = 1 << 23;
  const Tensor& pool = call.operands.k;
  if (!call.operands.storage.block_table) return {};
  std::vector<Index> pages;
  if (pool.numel() <= small_pool_elems) {
    pages.resize(pool.size(0));
    std::iota(pages.begin(), pages.end(), 0);
    return pages;
  }
  for (Index b = 0; b < call.shape.batch; ++b) std::ranges::copy(pages_of(call, b), std::back_inserter(pages));
  std::ranges::sort(pages);
  pages.erase(std::ranges::unique(pages).begin(), pages.end());
  return pages;
}

Tensor copy_of_pool(const Resolved& call, const Tensor& pool, DType dtype) {
  const std::vector<int> order = memory_order(pool);
  Tensor copy = Tensor::sparse_zeros(dtype, pool.permuted(order).shape()).permuted(inverse_order(order));
  for (const Index page : live_pages(call)) copy.sliced(0, page, page + 1).assign(pool.sliced(0, page, page + 1));
  return copy;
}

bool shares_pages(const Resolved& call) {
  std::set<Index> seen;
  for (Index b = 0; b < call.shape.batch; ++b) {
    if (std::ranges::any_of(pages_of(call, b), [&](Index page) { return !seen.insert(page).second; })) return true;
  }
  return false;
}

Resolved with_ordered_pages(const Resolved& call) {
  Resolved ordered = call;
  const Index columns = ceil_div(call.shape.kv_len, call.operands.k.size(1));
  const Tensor table = Tensor::zeros(DType::i32, {call.shape.batch, columns});
  Index count = 0;
  for (Index b = 0; b < call.shape.batch; ++b) {
    for (Index i = 0; i < ceil_div(call.shape.keys(b), call.operands.k.size(1)); ++i)
      table.set({b, i}, static_cast<double>(count++));
  }
  ordered.operands.storage.block_table = table;
  for (const auto tensor : {&Operands::k, &Operands::v}) {
    const Tensor& pool = call.operands.*tensor;
    Dims shape = pool.shape();
    shape[0] = std::max<Index>(count, 1);
    ordered.operands.*tensor = Tensor::sparse_zeros(pool.dtype(), shape);
    ordered.operands.*tensor =
        stored_as(ordered, Tokens::keys, padded(call, Tokens::keys, pool), ordered.operands.*tensor);
  }
  return ordered;
}

}  // namespace attnparity::inline call
