#include "framework/runs/compare/same_sequences.hpp"

#include <algorithm>
#include <numeric>

#include "framework/call/dump/layout.hpp"
#include "framework/call/dump/sequences.hpp"
#include "framework/call/dump/visible_pairs.hpp"
#include "framework/call/mask/integers.hpp"
#include "framework/call/storage/padding.hpp"

namespace attnparity::inline runs {
namespace {

bool has_more_padding(const Problem& problem, const Problem& other) {
  const Shape& own = problem.shape();
  const Shape& theirs = other.shape();
  if (own.batch != theirs.batch || own.q_heads != theirs.q_heads || own.value_dim != theirs.value_dim) return false;
  if (problem.stored().storage.cu_seqlens_q) return false;
  if (other.stored().storage.cu_seqlens_q) return own.q_len >= theirs.q_len;
  return theirs.lengths && !own.lengths && own.q_len == theirs.q_len;
}

struct Sequences {
  std::vector<Origin> origins;
  Lengths lengths;
};

Sequences find_sequences(const Problem& problem, const Shape& other) {
  const Shape& shape = problem.shape();
  const Mask mask = effective_mask(problem);
  Sequences found{{}, *other.lengths};
  std::vector<Index>& keys = found.lengths.keys;
  for (Index b = 0; b < shape.batch; ++b) {
    keys[b] = std::min(keys[b], shape.keys(b));
    const Origin left{b, shape.q_len - other.queries(b), shape.keys(b) - keys[b]};
    bool is_left = left.key > 0 && other.queries(b) > 0 && mask.visible(b, 0, shape.q_len - 1, shape.keys(b) - 1);
    for (Index j = 0; is_left && j < left.key; ++j) is_left = !mask.visible(b, 0, left.query, j);
    found.origins.push_back(is_left ? left : Origin{b});
  }
  holds_where_visible(mask, {}, [&](Index b, Index, Index q_idx, Index kv_idx) {
    if (found.origins[b].key == 0 && q_idx < other.queries(b)) keys[b] = std::max(keys[b], kv_idx + 1);
    return true;
  });
  return found;
}

/// [tokens, heads, dim], from [B, heads, length, dim].
Tensor packed_from(const Tensor& whole, const Sequences& sequences, Tokens tokens, DType dtype) {
  const bool of_keys = tokens == Tokens::keys;
  const std::vector<Index>& counts = of_keys ? sequences.lengths.keys : sequences.lengths.queries;
  const Tensor all = Tensor::zeros(dtype, {std::reduce(counts.begin(), counts.end()), whole.size(1), whole.size(3)});
  for (Index b = 0, next = 0; b < whole.size(0); next += counts[b++]) {
    const Index first = of_keys ? sequences.origins[b].key : sequences.origins[b].query;
    const Tensor own = without_axis(whole.sliced(0, b, b + 1), 0).sliced(1, first, first + counts[b]);
    all.sliced(0, next, next + counts[b]).assign(own.permuted({1, 0, 2}));
  }
  return all;
}

}  // namespace

bool pair_up(const TracedCall& a, const TracedCall& b) {
  return a.out.shape() == b.out.shape() || has_more_padding(a.problem, b.problem) ||
         has_more_padding(b.problem, a.problem);
}

TracedCall without_padding(const TracedCall& call, const TracedCall& other) {
  const Problem& whole = call.problem;
  if (!has_more_padding(whole, other.problem)) return call;
  const Sequences sequences = find_sequences(whole, other.problem.shape());
  const bool is_uniform = whole.q().dtype() == whole.k().dtype() && whole.k().dtype() == whole.v().dtype();
  const DType dtype = is_uniform ? whole.q().dtype() : DType::fp64;
  const Resolved part = resolve({packed_from(whole.q(), sequences, Tokens::queries, dtype),
                                 packed_from(whole.k(), sequences, Tokens::keys, dtype),
                                 packed_from(whole.v(), sequences, Tokens::keys, dtype),
                                 {offsets_of(sequences.lengths.queries), offsets_of(sequences.lengths.keys)}});
  const MaskShape shape = part.shape.mask_shape();
  ScoreTerms terms = whole.terms();
  if (terms.bias) terms.bias = pairs_of_sequences(shape, *terms.bias, sequences.origins);
  if (terms.score_mod) terms.score_mod = terms.score_mod->from({});
  Dropout dropout = whole.dropout().value_or(Dropout{});
  if (dropout.kept) dropout.kept = pairs_of_sequences(shape, *dropout.kept, sequences.origins);
  TracedCall cut = call;
  cut.problem =
      Problem(part.operands, mask_of_sequences(shape, whole.mask(), sequences.origins), terms).with_dropout(dropout);
  cut.out = padded(part, Tokens::queries, packed_from(call.out, sequences, Tokens::queries, call.out.dtype()));
  return cut;
}

}  // namespace attnparity::inline runs
