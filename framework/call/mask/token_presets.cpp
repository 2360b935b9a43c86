// The presets that read a label for each token. With Lq < Lk, the queries are the last Lq tokens.
#include <fmt/format.h>

#include <cmath>
#include <unordered_map>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/integers.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/mask/range_table.hpp"

namespace attnparity::inline call {
namespace {

void require_whole_numbers(std::string_view name, const Tensor& labels) {
  for (const double label : labels.values()) {
    if (label == std::trunc(label) && std::abs(label) <= 0x1p53) continue;
    throw InputError(fmt::format("{} must hold whole numbers, got {}", name, label));
  }
}

/// The labels as [batch or 1, Lk], in row-major order.
std::vector<Index> read_labels(std::string_view name, const Tensor& labels, const MaskShape& shape) {
  if (shape.q_len > shape.kv_len) {
    throw InputError(fmt::format("a mask from {} needs Lq <= Lk, since each query is one of the tokens, got {} and {}",
                                 name, shape.q_len, shape.kv_len));
  }
  if (labels.rank() == 0 || labels.shape().back() != shape.kv_len ||
      !labels.broadcasts_to({shape.batch, shape.kv_len})) {
    throw InputError(fmt::format("{} must have the shape (batch or 1, Lk) = [{}, {}], or (Lk), got {}", name,
                                 shape.batch, shape.kv_len, format_dims(labels.shape())));
  }
  if (is_float(labels.dtype())) require_whole_numbers(name, labels);
  return integer_values(labels);
}

/// Renumbers each row's labels in order of first appearance. Packed documents then have ascending labels, whatever
/// they were called, so ranges of tokens that share no document have ranges of labels that do not overlap.
std::vector<Index> in_order_of_appearance(std::vector<Index> labels, Index row_length) {
  std::unordered_map<Index, Index> numbers;
  for (Index at = 0; at < std::ssize(labels); ++at) {
    if (at % row_length == 0) numbers = {};
    labels[at] = numbers.try_emplace(labels[at], std::ssize(numbers)).first->second;
  }
  return labels;
}

class TokenLabels {
 public:
  TokenLabels(const MaskShape& shape, std::vector<Index> labels)
      : batch_stride_(std::ssize(labels) > shape.kv_len ? shape.kv_len : 0),
        first_query_(shape.kv_len - shape.q_len),
        table_(std::move(labels)) {}

  bool varies_by_batch() const { return batch_stride_ != 0; }
  Index of_key(Index b, Index kv_idx) const { return table_[b * batch_stride_ + kv_idx]; }
  Index of_query(Index b, Index q_idx) const { return of_key(b, first_query_ + q_idx); }
  Interval<Index> of_keys(const MaskRegion& region) const { return range(region.b, region.kv_begin, region.kv_end); }
  Interval<Index> of_queries(const MaskRegion& region) const {
    return range(region.b, first_query_ + region.q_begin, first_query_ + region.q_end);
  }

 private:
  Interval<Index> range(Index b, Index begin, Index end) const {
    return table_.range(b * batch_stride_ + begin, b * batch_stride_ + end);
  }

  Index batch_stride_;
  Index first_query_;
  RangeTable<Index> table_;
};

class DocumentRule final : public MaskRule {
 public:
  DocumentRule(const MaskShape& shape, std::string_view name, const Tensor& ids)
      : ids_(shape, in_order_of_appearance(read_labels(name, ids, shape), shape.kv_len)) {}

  bool visible(Index b, Index, Index q_idx, Index kv_idx) const override {
    return ids_.of_query(b, q_idx) == ids_.of_key(b, kv_idx);
  }

  Coverage bound(const MaskRegion& region) const override {
    const Interval<Index> queries = ids_.of_queries(region);
    const Interval<Index> keys = ids_.of_keys(region);
    if (!queries.overlaps(keys)) return Coverage::empty;
    return queries.is_point() && keys.is_point() ? Coverage::full : Coverage::partial;
  }

  void fill(const MaskRegion& tile, TileBits& bits) const override {
    for (Index i = 0; i < tile.queries(); ++i) {
      const Index id = ids_.of_query(tile.b, tile.q_begin + i);
      if (i > 0 && id == ids_.of_query(tile.b, tile.q_begin + i - 1)) {
        bits.rows[i] = bits.rows[i - 1];
      } else {
        bits.set_where(i, tile.keys(), [&](Index j) { return ids_.of_key(tile.b, tile.kv_begin + j) == id; });
      }
    }
  }

  bool varies_by_batch() const override { return ids_.varies_by_batch(); }
  bool varies_by_head() const override { return false; }
  std::string describe() const override { return "documents"; }

 private:
  TokenLabels ids_;
};

std::vector<Index> where_one(std::vector<Index> labels) {
  for (Index& label : labels) label = label == 1 ? 1 : 0;
  return labels;
}

class MixedModalityRule final : public MaskRule {
 public:
  MixedModalityRule(const MaskShape& shape, const Tensor& sample_id, const Tensor& modality)
      : first_query_(shape.kv_len - shape.q_len),
        same_sample_(shape, "sample_id", sample_id),
        is_image_(shape, where_one(read_labels("modality", modality, shape))),
        causal_(causal_mask(shape, Alignment::bottom_right)) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    const bool both_images = is_image_.of_query(b, q_idx) == 1 && is_image_.of_key(b, kv_idx) == 1;
    return same_sample_.visible(b, h, q_idx, kv_idx) && (first_query_ + q_idx >= kv_idx || both_images);
  }

  Coverage bound(const MaskRegion& region) const override {
    const Coverage both_images = std::min(share(is_image_.of_queries(region)), share(is_image_.of_keys(region)));
    return std::min(same_sample_.bound(region), std::max(causal_.rule().bound(region), both_images));
  }

  void fill(const MaskRegion& tile, TileBits& bits) const override {
    TileBits image_keys;
    image_keys.set_where(0, tile.keys(), [&](Index j) { return is_image_.of_key(tile.b, tile.kv_begin + j) == 1; });
    TileBits allowed;
    for (Index i = 0; i < tile.queries(); ++i) {
      if (is_image_.of_query(tile.b, tile.q_begin + i) == 1) allowed.rows[i] = image_keys.rows[0];
    }
    allowed |= causal_.bitmap(tile);
    same_sample_.fill(tile, bits);
    bits &= allowed;
  }

  bool varies_by_batch() const override { return same_sample_.varies_by_batch() || is_image_.varies_by_batch(); }
  bool varies_by_head() const override { return false; }
  std::string describe() const override { return "mixed modality"; }

 private:
  static Coverage share(const Interval<Index>& flags) {
    if (!flags.is_point()) return Coverage::partial;
    return flags.low == 1 ? Coverage::full : Coverage::empty;
  }

  Index first_query_;
  DocumentRule same_sample_;
  TokenLabels is_image_;
  Mask causal_;
};

}  // namespace

Mask document_mask(const MaskShape& shape, const Tensor& document_id) {
  return {shape, std::make_shared<DocumentRule>(shape, "document_id", document_id)};
}

Mask mixed_modality_mask(const MaskShape& shape, const Tensor& sample_id, const Tensor& modality) {
  return {shape, std::make_shared<MixedModalityRule>(shape, sample_id, modality)};
}

}  // namespace attnparity::inline call
