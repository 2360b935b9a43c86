// The presets that depend on positions alone. Those that read tensors are in token_presets.cpp and top_k.cpp.
#include "framework/call/mask/presets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/mask/span_rule.hpp"

namespace attnparity::inline call {
namespace {

struct Diagonal {
  MaskShape shape;
  Alignment alignment;

  Index key(Index b, Index q_idx) const { return q_idx + shape.diagonal(b, alignment); }
  bool varies() const { return shape.lengths && alignment == Alignment::bottom_right; }
  /// Names the alignment where it matters.
  std::string note() const { return shape.diagonals_differ() ? fmt::format(" ({})", alignment_name(alignment)) : ""; }
};

class CausalRule final : public SpanRule {
 public:
  explicit CausalRule(Diagonal diagonal) : diagonal_(std::move(diagonal)) {}
  bool visible(Index b, Index, Index q_idx, Index kv_idx) const override { return kv_idx <= diagonal_.key(b, q_idx); }
  MaskTraits traits() const override { return {.has_diagonal = true}; }
  bool varies_by_batch() const override { return diagonal_.varies(); }
  std::string describe() const override { return fmt::format("causal{}", diagonal_.note()); }

 private:
  Span span(Index b, Index q_idx) const override { return {0, diagonal_.key(b, q_idx) + 1}; }

  Diagonal diagonal_;
};

class WindowRule final : public SpanRule {
 public:
  WindowRule(const MaskShape& shape, Index before, Index after, Alignment alignment)
      : before_(before), after_(after), farthest_(shape.q_len + shape.kv_len), diagonal_{shape, alignment} {}

  bool visible(Index b, Index, Index q_idx, Index kv_idx) const override {
    const Index distance = kv_idx - diagonal_.key(b, q_idx);
    return -before_ <= distance && distance <= after_;
  }
  MaskTraits traits() const override { return {.has_diagonal = true, .has_window = true}; }
  bool varies_by_batch() const override { return diagonal_.varies(); }
  std::string describe() const override {
    const auto keys = [&](Index side) { return side == farthest_ ? "all" : std::to_string(side); };
    return fmt::format("sliding window, {} before and {} after{}", keys(before_), keys(after_), diagonal_.note());
  }

 private:
  Span span(Index b, Index q_idx) const override {
    const Index centre = diagonal_.key(b, q_idx);
    return {centre - std::min(before_, farthest_), centre + std::min(after_, farthest_) + 1};
  }

  Index before_;
  Index after_;
  Index farthest_;  ///< No key is this far from the diagonal, so a side cut to it cannot overflow.
  Diagonal diagonal_;
};

class PrefixRule final : public SpanRule {
 public:
  PrefixRule(Index prefix_len, Diagonal diagonal) : prefix_len_(prefix_len), diagonal_(std::move(diagonal)) {}
  bool visible(Index b, Index, Index q_idx, Index kv_idx) const override {
    return kv_idx < prefix_len_ || kv_idx <= diagonal_.key(b, q_idx);
  }
  bool varies_by_batch() const override { return diagonal_.varies(); }
  std::string describe() const override { return fmt::format("prefix-LM, prefix {}{}", prefix_len_, diagonal_.note()); }

 private:
  Span span(Index b, Index q_idx) const override { return {0, std::max(prefix_len_, diagonal_.key(b, q_idx) + 1)}; }

  Index prefix_len_;
  Diagonal diagonal_;
};

class LengthsRule final : public SpanRule {
 public:
  explicit LengthsRule(MaskShape shape) : shape_(std::move(shape)) {}

  bool visible(Index b, Index, Index q_idx, Index kv_idx) const override {
    return q_idx < shape_.queries(b) && kv_idx < shape_.keys(b);
  }
  bool varies_by_batch() const override { return true; }
  std::string describe() const override { return "each sequence's own keys"; }

 private:
  Span span(Index b, Index q_idx) const override {
    return q_idx < shape_.queries(b) ? Span{0, shape_.keys(b)} : Span{shape_.kv_len, shape_.kv_len};
  }

  MaskShape shape_;
};

class PaddingRule final : public SpanRule {
 public:
  PaddingRule(Index kv_len, std::vector<Index> valid_keys, Side side)
      : kv_len_(kv_len), valid_keys_(std::move(valid_keys)), side_(side) {}

  bool visible(Index b, Index, Index, Index kv_idx) const override {
    return (side_ == Side::right ? kv_idx : kv_len_ - 1 - kv_idx) < valid_keys_[b];
  }
  bool varies_by_batch() const override { return valid_keys_.size() > 1; }
  std::string describe() const override {
    return fmt::format("{} padding, {} valid keys", side_ == Side::left ? "left" : "right", format_dims(valid_keys_));
  }

 private:
  Span span(Index b, Index) const override {
    return side_ == Side::right ? Span{0, valid_keys_[b]} : Span{kv_len_ - valid_keys_[b], kv_len_};
  }

  Index kv_len_;
  std::vector<Index> valid_keys_;
  Side side_;
};

class CombinedRule final : public MaskRule {
 public:
  CombinedRule(Mask first, Mask second, bool needs_both)
      : first_(std::move(first)), second_(std::move(second)), needs_both_(needs_both) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    return first_.visible(b, h, q_idx, kv_idx) == needs_both_ ? second_.visible(b, h, q_idx, kv_idx) : !needs_both_;
  }
  Coverage bound(const MaskRegion& region) const override {
    const auto [least, most] = std::minmax({first_.rule().bound(region), second_.rule().bound(region)});
    return needs_both_ ? least : most;
  }
  void fill(const MaskRegion& tile, TileBits& bits) const override {
    bits = first_.bitmap(tile);
    needs_both_ ? bits &= second_.bitmap(tile) : bits |= second_.bitmap(tile);
  }
  bool varies_by_batch() const override { return first_.rule().varies_by_batch() || second_.rule().varies_by_batch(); }
  bool varies_by_head() const override { return first_.rule().varies_by_head() || second_.rule().varies_by_head(); }
  MaskTraits traits() const override {
    const MaskTraits a = first_.rule().traits();
    const MaskTraits b = second_.rule().traits();
    return {a.has_diagonal || b.has_diagonal, a.has_window || b.has_window, needs_both_};
  }
  std::string describe() const override {
    return fmt::format("{}, {} {}", first_.rule().describe(), needs_both_ ? "and" : "or", second_.rule().describe());
  }

 private:
  Mask first_;
  Mask second_;
  bool needs_both_;
};

Mask combined(const Mask& a, const Mask& b, bool needs_both) {
  if (a.shape() != b.shape()) {
    throw InputError(fmt::format("cannot combine masks of shapes {} and {}", format_dims(a.shape().dims()),
                                 format_dims(b.shape().dims())));
  }
  return {a.shape(), std::make_shared<CombinedRule>(a, b, needs_both)};
}

void require_not_negative(std::string_view name, Index value) {
  if (value < 0) throw InputError(fmt::format("{} must be 0 or more, got {}", name, value));
}

}  // namespace

Mask causal_mask(const MaskShape& shape, Alignment alignment) {
  return {shape, std::make_shared<CausalRule>(Diagonal{shape, alignment})};
}

Mask window_mask(const MaskShape& shape, Index before, Index after, Alignment alignment) {
  require_not_negative("the window's keys before the diagonal", before);
  require_not_negative("the window's keys after the diagonal", after);
  return {shape, std::make_shared<WindowRule>(shape, before, after, alignment)};
}

Window parse_window(std::string_view text) {
  std::vector<std::optional<Index>> sides;
  for (const std::string& word : items_of_list(text))
    sides.push_back(word == "none" || word == "null" ? -1 : to_number<Index>(word));
  if (sides.size() == 2 && sides[0] && sides[1]) return {*sides[0], *sides[1]};
  throw InputError(fmt::format("a window must be two distances, LEFT,RIGHT, with -1 for an open side, got '{}'", text));
}

std::optional<Mask> band_mask(const MaskShape& shape, bool is_causal, Window window, Alignment alignment) {
  if (std::min(window.left, window.right) < -1) {
    throw InputError(fmt::format("window must be two distances from 0 up, or -1 for an open side, got ({}, {})",
                                 window.left, window.right));
  }
  if (is_causal) window.right = 0;
  if (window.left == -1 && window.right == -1) return std::nullopt;
  if (window.left == -1 && window.right == 0) return causal_mask(shape, alignment);
  const auto closed = [&](Index side) { return side == -1 ? shape.q_len + shape.kv_len : side; };
  return window_mask(shape, closed(window.left), closed(window.right), alignment);
}

Mask prefix_lm_mask(const MaskShape& shape, Index prefix_len) {
  require_not_negative("the prefix length", prefix_len);
  return {shape, std::make_shared<PrefixRule>(prefix_len, Diagonal{shape, Alignment::bottom_right})};
}

Mask padding_mask(const MaskShape& shape, const std::vector<Index>& valid_keys, Side side) {
  if (std::ssize(valid_keys) != shape.batch) {
    throw InputError(fmt::format("padding needs a count of valid keys for each batch entry ({}), got {}", shape.batch,
                                 format_dims(valid_keys)));
  }
  for (const Index count : valid_keys) {
    if (count >= 0 && count <= shape.kv_len) continue;
    throw InputError(fmt::format("a count of valid keys must be from 0 to Lk ({}), got {}", shape.kv_len, count));
  }
  return {shape, std::make_shared<PaddingRule>(shape.kv_len, valid_keys, side)};
}

Mask lengths_mask(const MaskShape& shape) { return {shape, std::make_shared<LengthsRule>(shape)}; }

Mask intersect(const Mask& a, const Mask& b) { return combined(a, b, true); }

Mask unite(const Mask& a, const Mask& b) { return combined(a, b, false); }

std::vector<PresetInfo> mask_presets() {
  return {
      {"causal", "each query sees the keys up to the diagonal, aligned top-left or bottom-right"},
      {"sliding-window", "each query sees a fixed number of keys around the diagonal"},
      {"prefix-lm", "causal, and every query sees the keys of a prefix"},
      {"documents", "packed sequences: tokens see only their own document"},
      {"padding", "each batch entry hides padding keys, on the left or the right"},
      {"mixed-modality", "causal within a sample, and its image tokens see each other in both directions"},
      {"top-k", "each query keeps the k keys of largest value among those it may see"},
  };
}

}  // namespace attnparity::inline call
