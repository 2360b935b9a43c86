#include "framework/call/problem/parts.hpp"

#include <algorithm>

#include "framework/call/storage/padding.hpp"

namespace attnparity::inline call {
namespace {

/// An element of a result takes about 40 bytes to judge, so this much padding is 160 MB.
constexpr double free_padding_elems = 0x1p22;
constexpr double most_padding_ratio = 3;
/// 512 MB in fp64.
constexpr double most_scaled_elems = 0x1p26;

/// What a run of sequences holds of one kind of token, in elements.
struct Load {
  double per_token;
  double real = 0;
  double longest = 0;
  double sequences = 0;

  Load with(Index tokens) const {
    const double elements = per_token * static_cast<double>(tokens);
    return {per_token, real + elements, std::max(longest, elements), sequences + 1};
  }
  bool is_mostly_padding() const { return sequences * longest > most_padding_ratio * real + free_padding_elems; }
};

}  // namespace

std::vector<Cut> affordable_parts(const Problem& problem) {
  const Shape& shape = problem.shape();
  const Load no_queries{static_cast<double>(shape.q_heads * shape.value_dim)};
  const Load no_keys{static_cast<double>(shape.kv_heads * (shape.head_dim + shape.value_dim))};
  std::vector<Cut> parts{Cut::whole(shape)};
  Load queries = no_queries;
  Load keys = no_keys;
  for (Index b = 0; b < shape.batch; ++b) {
    const Index own_keys = problem.dout() ? stored_tokens(problem.resolved(), Tokens::keys, b) : shape.keys(b);
    const Load more_keys = keys.with(own_keys);
    // Only gradients have an element for a key of padding.
    const bool is_dear = queries.with(shape.queries(b)).is_mostly_padding() ||
                         (problem.dout() && more_keys.is_mostly_padding()) ||
                         (has_scaled_kv(problem.stored()) && more_keys.real > most_scaled_elems);
    if (is_dear && queries.real > 0 && (shape.queries(b) > 0 || !problem.dout())) {
      parts.back().batches.end = b;
      parts.push_back(Cut::whole(shape));
      parts.back().batches.begin = b;
      queries = no_queries;
      keys = no_keys;
    }
    if (queries.real == 0 && !problem.dout()) {
      parts.back().batches.begin = b;
      queries = no_queries;
      keys = no_keys;
    }
    queries = queries.with(shape.queries(b));
    keys = keys.with(own_keys);
  }
  if (queries.real == 0) parts.pop_back();
  return parts;
}

}  // namespace attnparity::inline call
