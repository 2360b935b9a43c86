// Faults in which keys a query sees.
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "backends/faulty/catalogue.hpp"
#include "backends/faulty/mask_plane.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity::faulty {
namespace {

Injection each_plane(const std::function<void(MaskPlane&)>& edit) {
  return [edit](Call& call) {
    if (call.mask.is_given()) call.mask = edited(call.mask, edit);
  };
}

/// Edits each query that sees a key.
Injection each_row(void (*edit)(MaskPlane& plane, Index q_idx, MaskPlane::Ends ends)) {
  return each_plane([edit](MaskPlane& plane) {
    for (Index i = 0; i < plane.q_len(); ++i) {
      if (plane.ends(i)) edit(plane, i, *plane.ends(i));
    }
  });
}

/// For a mask that is causal only in places, such as one of mixed modality: the rows that end at their own key.
void move_causal_rows(MaskPlane& plane, Index by) {
  std::vector<Index> rows;
  for (Index i = 0; i < plane.q_len(); ++i) {
    if (plane.ends(i) && plane.ends(i)->last == i) rows.push_back(i);
  }
  if (plane.q_len() != plane.kv_len() || 4 * std::ssize(rows) <= plane.q_len() + 4) return;  // A few do by chance.
  for (const Index i : rows) {
    plane.show(i, i + 1, i + by + 1);
    plane.hide(i, i + by + 1, i + 1);
  }
}

void move_diagonal(MaskPlane& plane, Index by) {
  if (!plane.diagonal()) return move_causal_rows(plane, by);
  for (Index i = 0; i < plane.q_len(); ++i) {
    const Index last = i + *plane.diagonal();
    const bool stops_there = last < 0 || (plane.ends(i) && plane.ends(i)->last == last);
    if (stops_there) plane.show(i, last + 1, last + by + 1);
    plane.hide(i, last + by + 1, plane.kv_len());
  }
}

void move_window_edge(MaskPlane& plane, Index by) {
  if (!plane.window_edge()) return;
  for (Index i = 0; i < plane.q_len(); ++i) {
    const Index first = i + *plane.window_edge();
    if (plane.ends(i) && plane.ends(i)->first == first) plane.show(i, first + by, first);
    plane.hide(i, 0, first + by);
  }
}

void align(MaskPlane& plane, Index diagonal) {
  if (!plane.diagonal()) return;
  const Index by = diagonal - *plane.diagonal();
  // The bound that widens goes first, so that the other one cuts what it added.
  if (by < 0) move_window_edge(plane, by);
  move_diagonal(plane, by);
  if (by > 0) move_window_edge(plane, by);
}

Fault causal_alignment() {
  return {"causal-alignment",
          "the causal diagonal is aligned to the wrong corner",
          {{"top-left",
            "top-left where bottom-right was meant",
            {{"q_len=48", "kv_len=160", "mask=causal"}, {"q_len=1", "kv_len=130", "mask=causal"}},
            each_plane([](MaskPlane& plane) { align(plane, 0); })},
           {"bottom-right",
            "bottom-right where top-left was meant",
            {{"q_len=48", "kv_len=160", "mask=causal", "mask.alignment=top-left"}},
            each_plane([](MaskPlane& plane) { align(plane, plane.kv_len() - plane.q_len()); })}}};
}

void start_early(MaskPlane& plane, Index i, MaskPlane::Ends ends) {
  if (ends.first - i != plane.window_edge()) plane.show(i, ends.first - 1, ends.first);
}

void end_late(MaskPlane& plane, Index i, MaskPlane::Ends ends) {
  if (ends.last - i != plane.diagonal()) plane.show(i, ends.last + 1, ends.last + 2);
}

Fault mask_off_by_one() {
  const Overrides causal{"seq_len=130", "mask=causal"};
  const Overrides window{"seq_len=130", "mask=sliding-window", "mask.window=17"};
  return {
      "mask-off-by-one",
      "the diagonal, a window's edge or a document's boundary is one key off",
      {{"diagonal-extra", "a query sees the key after its own", {causal, window}, each_plane([](MaskPlane& plane) {
          move_diagonal(plane, 1);
        })},
       {"diagonal-lost", "a query does not see its own key", {causal, window}, each_plane([](MaskPlane& plane) {
          move_diagonal(plane, -1);
        })},
       {"window-wider", "the window is one key too long", {window}, each_plane([](MaskPlane& plane) {
          move_window_edge(plane, -1);
        })},
       {"window-narrower", "the window is one key too short", {window}, each_plane([](MaskPlane& plane) {
          move_window_edge(plane, 1);
        })},
       {"document-start",
        "a document, or the keys after left padding, start one key early",
        {{"seq_len=130", "mask=documents"}},
        each_row(start_early)},
       {"document-end",
        "a document, or the keys before right padding, end one key late",
        {{"seq_len=130", "mask=documents", "mask.causal=false"}, {"seq_len=130", "mask=padding", "mask.lengths=[100]"}},
        each_row(end_late)}}};
}

void drop_mask(Call& call) { call.mask = Mask::full(call.mask.shape()); }

void keep_only_diagonal(MaskPlane& plane) {
  for (Index i = 0; i < plane.q_len(); ++i) plane.show(i, 0, i + plane.diagonal().value_or(plane.kv_len()) + 1);
}

void fill_end_tiles(MaskPlane& plane, Index i, MaskPlane::Ends ends) {
  constexpr Index tile = 16;
  plane.show(i, ends.first / tile * tile, ends.first);
  plane.show(i, ends.last, round_up(ends.last + 1, tile));
}

Fault mask_ignored() {
  const Overrides window{"seq_len=130", "mask=sliding-window", "mask.window=33"};
  const Overrides two_sided{"seq_len=130", "mask=sliding-window", "mask.window=33", "mask.after=20"};
  return {
      "mask-ignored",
      "the mask, or one of its bounds, is dropped",
      {{"whole", "every query sees every key", {{"seq_len=130", "mask=causal"}}, drop_mask},
       {"lower-bound",
        "a query sees every key before its first",
        {window, two_sided},
        each_row([](MaskPlane& plane, Index i, MaskPlane::Ends ends) { plane.show(i, 0, ends.first); })},
       {"upper-bound",
        "a query sees every key after its last",
        {window, two_sided},
        each_row([](MaskPlane& plane, Index i, MaskPlane::Ends ends) { plane.show(i, ends.last, plane.kv_len()); })},
       {"documents",
        "only causality is kept, so documents see each other",
        {{"seq_len=130", "mask=documents"}},
        each_plane(keep_only_diagonal)},
       {"inside-tiles",
        "a query's bounds are applied only to whole tiles of 16 keys",
        {window},
        each_row(fill_end_tiles)}}};
}

void invert(MaskPlane& plane) {
  for (std::uint8_t& pair : plane.pairs()) pair ^= 1;
}

void add_mask_to_scores(Call& call) {
  if (!call.mask.is_given()) return;
  const Dims dims = call.mask.shape().dims();
  Tensor added = dense_mask(call.mask).to(DType::fp32).broadcast_to(dims);
  if (call.terms.bias) {
    std::vector<double> sum = added.values();
    std::ranges::transform(sum, call.terms.bias->values(), sum.begin(), std::plus());
    added = Tensor::from_values(DType::fp32, dims, sum);
  }
  call.terms.bias = added;
  drop_mask(call);
}

Fault mask_polarity() {
  const Overrides causal{"seq_len=130", "mask=causal"};
  return {"mask-polarity",
          "the mask is inverted, or added to the scores as 0 and 1",
          {{"inverted", "true is taken to mean hidden", {causal}, each_plane(invert)},
           {"added", "the mask's 0 or 1 is added to each score", {causal}, add_mask_to_scores}}};
}

/// [B, H, Lq, Lk], with each head's elements read as if they had been stored as [Lk, Lq].
Tensor read_transposed(const Tensor& pairs) {
  const Dims& dims = pairs.shape();
  const Tensor distinct = pairs.unbroadcast();
  const Index batch = distinct.size(0);
  const Index heads = distinct.size(1);
  const Tensor stored = distinct.broadcast_to({batch, heads, dims[2], dims[3]});
  return stored.reshaped({batch, heads, dims[3], dims[2]}).permuted({0, 1, 3, 2}).broadcast_to(dims);
}

Tensor first_batch(const Tensor& pairs) { return pairs.sliced(0, 0, 1).broadcast_to(pairs.shape()); }
Tensor first_head(const Tensor& pairs) { return pairs.sliced(1, 0, 1).broadcast_to(pairs.shape()); }

Injection misread_mask(Tensor (*read)(const Tensor&)) {
  return [read](Call& call) {
    const MaskShape shape = call.mask.shape();
    if (call.mask.is_given())
      call.mask = mask_from_tensor(shape, read(dense_mask(call.mask).broadcast_to(shape.dims())));
  };
}

Injection misread_bias(Tensor (*read)(const Tensor&)) {
  return [read](Call& call) {
    if (call.terms.bias) call.terms.bias = read(*call.terms.bias);
  };
}

void misread_both_from_first_batch(Call& call) {
  misread_mask(first_batch)(call);
  misread_bias(first_batch)(call);
}

Fault mask_misindexed() {
  const Overrides bias{"seq_len=130", "bias=true"};
  return {
      "mask-misindexed",
      "the mask or bias is transposed, or taken from batch 0 or head 0",
      {{"batch-0",
        "every batch entry uses the first one's mask and bias",
        {{"batch=2", "seq_len=130", "mask=padding", "mask.lengths=[130,90]"}},
        misread_both_from_first_batch},
       {"head-0", "every head uses the first one's mask", {{"seq_len=130", "mask=top-k"}}, misread_mask(first_head)},
       {"transposed", "the mask is read as [Lk, Lq]", {{"seq_len=130", "mask=causal"}}, misread_mask(read_transposed)},
       {"bias-head-0", "every head uses the first one's bias", {bias}, misread_bias(first_head)},
       {"bias-transposed", "the bias is read as [Lk, Lq]", {bias}, misread_bias(read_transposed)}}};
}

/// A causal bound hides the padding as well, since that lies past the diagonal.
bool is_causal(const Mask& mask) {
  bool causal = false;
  if (mask.is_given()) edited(mask, [&](MaskPlane& plane) { causal = causal || plane.diagonal(); });
  return causal;
}

FaultVariant admit_padding(Index tile) {
  return {fmt::format("tile-{}", tile),
          fmt::format("the keys are padded to a multiple of {}", tile),
          {{fmt::format("seq_len={}", tile + 1)}},
          [tile](Call& call) {
            if (!is_causal(call.mask)) call.steps.padding_keys = round_up(call.k.size(2), tile) - call.k.size(2);
          }};
}

FaultVariant drop_tail(Index tile) {
  return {fmt::format("tile-{}", tile),
          fmt::format("only whole tiles of {} keys are read", tile),
          {{"seq_len=129"}, {"q_len=1", "kv_len=257", "inputs=sink", "inputs.key=256"}},
          [tile](Call& call) {
            const Index kv_len = call.k.size(2);
            if (kv_len % tile == 0) return;
            call.mask = edited(call.mask, [&](MaskPlane& plane) {
              for (Index i = 0; i < plane.q_len(); ++i) plane.hide(i, kv_len / tile * tile, kv_len);
            });
          }};
}

}  // namespace

std::vector<Fault> mask_faults() {
  return {causal_alignment(),
          mask_off_by_one(),
          mask_ignored(),
          mask_polarity(),
          mask_misindexed(),
          {"tail-keys-admitted",
           "the padding of the last tile enters the softmax with score 0",
           {admit_padding(64), admit_padding(128), admit_padding(16), admit_padding(4)}},
          {"tail-keys-dropped", "the last partial tile of keys is lost", {drop_tail(64), drop_tail(16), drop_tail(2)}}};
}

}  // namespace attnparity::faulty
