#include "framework/call/dump/sequences.hpp"

#include <algorithm>
#include <utility>

namespace attnparity::inline call {
namespace {

class SequencesRule final : public MaskRule {
 public:
  SequencesRule(MaskShape shape, Mask whole, std::vector<Origin> origins)
      : shape_(std::move(shape)), whole_(std::move(whole)), origins_(std::move(origins)) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    const auto& [batch, query, key] = origins_[b];
    return q_idx < shape_.queries(b) && kv_idx < shape_.keys(b) &&
           whole_.visible(batch, h, query + q_idx, key + kv_idx);
  }
  Coverage bound(const MaskRegion& region) const override {
    const auto& [batch, query, key] = origins_[region.b];
    const Index q_end = std::min(region.q_end, shape_.queries(region.b));
    const Index kv_end = std::min(region.kv_end, shape_.keys(region.b));
    if (q_end <= region.q_begin || kv_end <= region.kv_begin) return Coverage::empty;
    const Coverage inside = whole_.rule().bound(
        {batch, region.h, query + region.q_begin, query + q_end, key + region.kv_begin, key + kv_end});
    return q_end == region.q_end && kv_end == region.kv_end ? inside : std::min(inside, Coverage::partial);
  }
  bool varies_by_head() const override { return whole_.rule().varies_by_head(); }
  MaskTraits traits() const override { return whole_.rule().traits(); }
  std::string describe() const override { return whole_.rule().describe(); }

 private:
  MaskShape shape_;
  Mask whole_;
  std::vector<Origin> origins_;
};

}  // namespace

MaskShape shape_of_tokens(const Resolved& call) {
  return {1, call.shape.q_heads, call.operands.q.size(0), call.operands.k.size(0)};
}

std::vector<Origin> origins_in_tokens(const Resolved& call) {
  const Storage& storage = call.operands.storage;
  std::vector<Origin> origins(call.shape.batch);
  for (Index b = 0; b < call.shape.batch; ++b) {
    origins[b] = {0, static_cast<Index>(storage.cu_seqlens_q->at({b})),
                  static_cast<Index>(storage.cu_seqlens_k->at({b}))};
  }
  return origins;
}

Mask mask_of_sequences(const MaskShape& shape, const Mask& whole, std::vector<Origin> origins) {
  return {shape, std::make_shared<SequencesRule>(shape, whole, std::move(origins))};
}

Tensor pairs_of_sequences(const MaskShape& shape, const Tensor& whole, const std::vector<Origin>& origins) {
  const Tensor stored = whole.unbroadcast();
  if (stored.numel() == stored.size(1)) return stored.broadcast_to(shape.dims());
  const Tensor pairs = Tensor::sparse_zeros(
      stored.dtype(),
      {shape.batch, stored.size(1), stored.size(2) == 1 ? 1 : shape.q_len, stored.size(3) == 1 ? 1 : shape.kv_len});
  for (Index b = 0; b < shape.batch; ++b) {
    const Index queries = std::min(shape.queries(b), pairs.size(2));
    const Index keys = std::min(shape.keys(b), pairs.size(3));
    if (queries == 0 || keys == 0) continue;
    const auto& [batch, query, key] = origins[b];
    const Tensor own = whole.sliced(0, batch, batch + 1).sliced(1, 0, pairs.size(1));
    const Tensor place = pairs.sliced(0, b, b + 1).sliced(2, 0, queries).sliced(3, 0, keys);
    place.assign(own.sliced(2, query, query + queries).sliced(3, key, key + keys));
  }
  return pairs.broadcast_to(shape.dims());
}

}  // namespace attnparity::inline call
