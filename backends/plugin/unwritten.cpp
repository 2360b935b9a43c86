#include "backends/plugin/unwritten.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "backends/unwritten_fill.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity {
namespace {

/// Which rows of a result a kernel owes. Those past a sequence's length, and the LSE of one that sees no key, are not.
class OwedRows {
 public:
  OwedRows(const Problem& problem, Role role) : problem_(problem), role_(role) {}

  bool has(Index b, Index h, Index row) {
    const Shape& shape = problem_.shape();
    if (row >= (tokens_of(role_) == Tokens::keys ? shape.keys(b) : shape.queries(b))) return false;
    if (role_ != Role::lse) return true;
    if (!mask_) mask_ = dense_mask(problem_.mask()).broadcast_to(problem_.mask().shape().dims());
    const std::span keys(mask_->data<std::uint8_t>() + mask_->offset_elems({b, h, row}), shape.keys(b));
    return std::ranges::count(keys, 0) < std::ssize(keys);
  }

 private:
  const Problem& problem_;
  Role role_;
  std::optional<Tensor> mask_;
};

}  // namespace

std::optional<std::string> find_unwritten(const Problem& problem, Role role, const Tensor& result) {
  const Tensor dense = result.contiguous();
  const std::size_t item_bytes = size_bytes(dense.dtype());
  const Index heads = dense.size(1);
  const Index rows = dense.size(2);
  const Index channels = role == Role::lse ? 1 : dense.size(3);
  OwedRows owed(problem, role);
  Index count = 0;
  Dims first;
  for (Index element = 0, end = dense.numel(); element < end; ++element) {
    const std::span item(dense.bytes() + element * item_bytes, item_bytes);
    if (std::ranges::count(item, unwritten_fill) < std::ssize(item)) continue;
    const Index row = element / channels;
    const Dims index{row / rows / heads, row / rows % heads, row % rows, element % channels};
    if (owed.has(index[0], index[1], index[2]) && count++ == 0) first = {index.begin(), index.begin() + dense.rank()};
  }
  if (count == 0) return std::nullopt;
  return fmt::format("left {} of {} unwritten, or copied from memory that nothing wrote; the first is {}{}",
                     counted(count, "element"), TensorId(role), TensorId(role), format_dims(first));
}

}  // namespace attnparity
