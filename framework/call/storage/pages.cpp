#include "framework/call/storage/pages.hpp"

#include <algorithm>
#include <set>

#include "framework/call/storage/padding.hpp"

namespace attnparity::inline call {

std::vector<Index> pages_of(const Resolved& call, Index b) {
  std::vector<Index> pages(ceil_div(call.shape.keys(b), call.operands.k.size(1)));
  for (Index i = 0; i < std::ssize(pages); ++i)
    pages[i] = static_cast<Index>(call.operands.storage.block_table->at({b, i}));
  return pages;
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
