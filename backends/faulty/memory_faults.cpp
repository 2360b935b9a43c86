// Faults in which memory is read or written. None reads outside the extent of the view that it was given.
#include <cmath>

#include "backends/faulty/catalogue.hpp"
#include "framework/base/tensor/elements.hpp"

namespace attnparity::faulty {
namespace {

Injection map_heads(Index (*kv_head)(Index q_head, const Shape& shape)) {
  return [kv_head](Call& call) { call.kv_head = kv_head; };
}

Index group_of_next_head(Index h, const Shape& shape) {
  return shape.q_heads == shape.kv_heads ? h : shape.kv_head(std::min(h + 1, shape.q_heads - 1));
}

Fault gqa_mapping() {
  const Overrides grouped{"seq_len=65", "heads=6", "kv_heads=2"};
  return {"gqa-mapping",
          "a query head reads the wrong KV head",
          {{"modulo", "head h reads KV head h mod Hkv", {grouped}, map_heads([](Index h, const Shape& shape) {
              return h % shape.kv_heads;
            })},
           {"group-edge",
            "the last head of a group reads the next group's KV head",
            {grouped},
            map_heads(group_of_next_head)}}};
}

/// Everything from a view's lowest address to its highest, gaps included.
class Memory {
 public:
  explicit Memory(const Tensor& view) : extent_(view.extent()), values_(extent_.end_elems - extent_.begin_elems) {
    const auto item_bytes = static_cast<Index>(size_bytes(view.dtype()));
    load_elements(view.dtype(), view.bytes() + extent_.begin_elems * item_bytes, 1, values_);
  }

  bool holds(Index offset_elems) const {
    return offset_elems >= extent_.begin_elems && offset_elems < extent_.end_elems;
  }
  /// Nothing is known of what lies outside, so such an offset wraps around.
  double at(Index offset_elems) const {
    const Index size = std::ssize(values_);
    return values_[holds(offset_elems) ? offset_elems - extent_.begin_elems
                                       : ((offset_elems - extent_.begin_elems) % size + size) % size];
  }

 private:
  Tensor::Extent extent_;
  std::vector<double> values_;
};

/// What a kernel gets that walks the view's memory with `strides`.
Tensor read_with(const Tensor& view, const Dims& strides) {
  if (strides == view.strides()) return view;
  const Memory memory(view);
  std::vector<double> values;
  values.reserve(view.numel());
  for (Index head = 0; head < view.size(0) * view.size(1); ++head) {
    const Index start = head / view.size(1) * strides[0] + head % view.size(1) * strides[1];
    for (Index i = 0; i < view.size(2); ++i) {
      for (Index c = 0; c < view.size(3); ++c) values.push_back(memory.at(start + i * strides[2] + c * strides[3]));
    }
  }
  return Tensor::from_values(view.dtype(), view.shape(), values);
}

Dims packed_bhsd(const Tensor& view) { return row_major_strides(view.shape()); }

Dims packed_bshd(const Tensor& view) {
  const Dims strides = row_major_strides({view.size(0), view.size(2), view.size(1), view.size(3)});
  return {strides[0], strides[2], strides[1], strides[3]};
}

Dims packed_channels(const Tensor& view) { return {view.stride(0), view.stride(1), view.stride(2), 1}; }

Injection assume_strides(Dims (*assumed)(const Tensor&), const std::vector<Tensor Call::*>& inputs) {
  return [assumed, inputs](Call& call) {
    for (const auto input : inputs) call.*input = read_with(call.*input, assumed(call.*input));
  };
}

Fault layout() {
  const Overrides bshd{"seq_len=65", "layout=bshd"};
  const Overrides transposed{"seq_len=65", "view=transposed"};
  const Overrides sliced{"seq_len=65", "view=sliced"};
  const std::vector all{&Call::q, &Call::k, &Call::v};
  return {"layout",
          "strides are ignored, or heads and sequence are swapped",
          {{"contiguous",
            "Q, K and V are read as contiguous [B, H, L, D]",
            {bshd, transposed, sliced},
            assume_strides(packed_bhsd, all)},
           {"contiguous-v", "V alone is read as contiguous", {bshd, sliced}, assume_strides(packed_bhsd, {&Call::v})},
           {"unit-stride", "the channels are taken to be adjacent", {transposed}, assume_strides(packed_channels, all)},
           {"swapped",
            "Q, K and V are read as contiguous [B, L, H, D]",
            {{"seq_len=65"}},
            assume_strides(packed_bshd, all)}}};
}

/// The view, where each run along `axis` has gained 0 times what lies beyond its end, up to a multiple of `tile`.
/// That is added to the run's last element, since the products that would have met it also meet that element.
Tensor with_overread(const Tensor& view, int axis, Index tile) {
  const Index length = view.size(axis);
  if (length % tile == 0) return view;
  const int across = axis == 2 ? 3 : 2;
  const Memory memory(view);
  Tensor read = view.clone();
  for (Index head = 0; head < view.size(0) * view.size(1); ++head) {
    const Index b = head / view.size(1);
    const Index h = head % view.size(1);
    for (Index run = 0; run < view.size(across); ++run) {
      double dead = 0;
      for (Index at = length; at < round_up(length, tile); ++at) {
        const Index offset = view.offset_elems({b, h}) + run * view.stride(across) + at * view.stride(axis);
        if (memory.holds(offset)) dead += 0 * memory.at(offset);
      }
      const auto last = {b, h, axis == 2 ? length - 1 : run, axis == 2 ? run : length - 1};
      read.set(last, read.at(last) + dead);
    }
  }
  return read;
}

void overread_channels(Call& call) { call.k = with_overread(call.k, 3, 32); }

void overread_tiles(Call& call) {
  overread_channels(call);
  call.v = with_overread(call.v, 2, call.steps.tile_keys);
}

Fault dead_memory_read() {
  const Overrides sliced{"seq_len=65", "head_dim=40", "view=sliced"};
  return {"dead-memory-read",
          "memory beyond a view is read and multiplied by 0, which keeps its NaN",
          {{"whole-tiles", "K is read up to a multiple of 32 channels, and V of 64 keys", {sliced}, overread_tiles},
           {"channels", "K is read up to a multiple of 32 channels", {sliced}, overread_channels}}};
}

Fault unwritten_output() {
  const Overrides odd{"seq_len=65", "heads=3", "head_dim=40"};
  return {"unwritten-output",
          "part of the output is never stored, and stays 0",
          {{"tail-rows",
            "only whole tiles of 64 queries are stored",
            {odd},
            [](Call& call) { call.steps.unstored_rows = call.q.size(2) % 64; }},
           {"last-row", "the last query is not stored", {odd}, with_steps({.unstored_rows = 1})},
           {"tail-channels",
            "only whole groups of 16 channels are stored",
            {odd},
            [](Call& call) { call.steps.unstored_channels = call.v.size(3) % 16; }},
           {"odd-head", "heads are stored in pairs", {odd}, [](Call& call) {
              call.steps.unstored_heads = call.q.size(1) % 2;
            }}}};
}

}  // namespace

std::vector<Fault> memory_faults() { return {gqa_mapping(), layout(), dead_memory_read(), unwritten_output()}; }

}  // namespace attnparity::faulty
