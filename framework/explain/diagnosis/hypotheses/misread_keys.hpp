#pragma once

#include <functional>
#include <map>
#include <memory>

#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// A stored K or V as [pages, slots, KV heads, dim]. A dense one has a page for each sequence, and a packed one is one.
Tensor as_pages(const Problem& problem, const Tensor& stored);

/// Where a kernel looks for key j of sequence b: an offset into `pages`, in elements. Outside them it finds NaN.
using KeyAddress = std::function<Index(const Tensor& pages, Index b, Index j)>;
/// There it finds 0.
inline constexpr Index address_of_zeros = INT64_MIN;

/// The right one. It goes on past the ends of a sequence, into whatever lies there.
KeyAddress own_address(const Problem& problem);

/// Makes rows read their keys and values from other addresses. Its copies own what the rows then point to.
class MisreadKeys {
 public:
  MisreadKeys(const Problem& problem, KeyAddress address) : problem_(problem), address_(std::move(address)) {}

  /// Gives the row the keys [first, end) of its sequence, always the same for one sequence. Those that it did not have
  /// are hidden. `first` is at most 0, and becomes key 0. False, with no change, if the row cannot hold them.
  bool apply(RowCall& call, Index first, Index end) const;
  void operator()(RowCall& call) const { apply(call, 0, problem_.shape().keys(call.at.b)); }

 private:
  using Heads = std::map<std::pair<Index, Index>, std::vector<HeadMatrix>>;  ///< K and V, or none if they are right.
  std::vector<HeadMatrix> read(Index b, Index kv_head, Index first, Index end) const;

  const Problem& problem_;
  KeyAddress address_;
  std::shared_ptr<Heads> heads_ = std::make_shared<Heads>();
};

}  // namespace attnparity::inline explain
