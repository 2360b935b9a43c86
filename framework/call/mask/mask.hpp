#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/call/mask/alignment.hpp"

namespace attnparity::inline call {

/// The queries and keys in use of each sequence. The rest of a shape is padding.
struct Lengths {
  std::vector<Index> queries;
  std::vector<Index> keys;
};

/// `heads` counts query heads.
struct MaskShape {
  Index batch = 1;
  Index heads = 1;
  Index q_len = 0;
  Index kv_len = 0;
  std::shared_ptr<const Lengths> lengths = {};  ///< Null where there is no padding. They move only the diagonal.

  Index queries(Index b) const { return lengths ? lengths->queries[b] : q_len; }
  Index keys(Index b) const { return lengths ? lengths->keys[b] : kv_len; }
  /// Of a sequence: the key on the diagonal of query 0.
  Index diagonal(Index b, Alignment alignment) const {
    return alignment == Alignment::bottom_right ? keys(b) - queries(b) : 0;
  }
  bool diagonals_differ() const { return lengths ? lengths->queries != lengths->keys : q_len != kv_len; }
  std::vector<Index> dims() const { return {batch, heads, q_len, kv_len}; }
  bool operator==(const MaskShape& other) const { return dims() == other.dims(); }
};

/// Masks answer in square tiles of this many queries and keys; those at the far edges are cut to the shape.
inline constexpr Index mask_tile = 128;

/// Queries [q_begin, q_end) and keys [kv_begin, kv_end) of one head; never empty.
struct MaskRegion {
  Index b;
  Index h;
  Index q_begin;
  Index q_end;
  Index kv_begin;
  Index kv_end;

  Index queries() const { return q_end - q_begin; }
  Index keys() const { return kv_end - kv_begin; }
};

/// Ordered, so that the minimum of two bounds their intersection, and the maximum their union.
enum class Coverage : std::uint8_t { empty, partial, full };

/// Bit j % 64 of rows[i][j / 64] is set where query i of a tile sees its key j. Bits outside the shape are clear.
struct TileBits {
  std::array<std::array<std::uint64_t, mask_tile / 64>, mask_tile> rows{};

  bool test(Index i, Index j) const { return ((rows[i][j / 64] >> (j % 64)) & 1) != 0; }
  void set(Index i, Index j) { rows[i][j / 64] |= std::uint64_t{1} << (j % 64); }
  /// Sets the keys [begin, end) of query i, which may be none or reach past the tile.
  void set_span(Index i, Index begin, Index end);
  /// Sets each key j < `keys` of query i for which sees(j) holds, a word at a time.
  template <class Predicate>
  void set_where(Index i, Index keys, Predicate sees) {
    for (Index first = 0; first < keys; first += 64) {
      std::uint64_t word = 0;
      for (Index j = first; j < keys && j < first + 64; ++j) word |= std::uint64_t{sees(j)} << (j - first);
      rows[i][first / 64] |= word;
    }
  }
  TileBits& operator&=(const TileBits& other);
  TileBits& operator|=(const TileBits& other);
  Index count() const;
};

/// What a mask was meant to have, whether or not this shape shows it.
struct MaskTraits {
  bool has_diagonal = false;
  bool has_window = false;
  bool has_parts = false;  ///< It is an intersection.
};

/// One way to say which keys a query sees. Its methods are called from several threads at once.
class MaskRule {
 public:
  virtual ~MaskRule() = default;
  virtual bool visible(Index b, Index h, Index q_idx, Index kv_idx) const = 0;
  /// What can be proved of a region of any size without visiting its pairs; `partial` proves nothing.
  virtual Coverage bound(const MaskRegion& /*region*/) const { return Coverage::partial; }
  /// Sets the visible pairs of one tile in `bits`, which arrives clear.
  virtual void fill(const MaskRegion& tile, TileBits& bits) const;
  virtual bool varies_by_batch() const { return true; }
  virtual bool varies_by_head() const { return true; }
  virtual MaskTraits traits() const { return {}; }
  virtual std::string describe() const = 0;
};

using MaskMod = std::function<bool(Index b, Index h, Index q_idx, Index kv_idx)>;

class TileCache;

/// A rule bound to a shape. Immutable, cheap to copy and safe to share between threads. Copies share a cache, of
/// bounded size, of the tiles that the rule had to fill.
class Mask {
 public:
  Mask(const MaskShape& shape, std::shared_ptr<const MaskRule> rule);
  /// Every query sees every key.
  static Mask full(const MaskShape& shape);
  /// `mask_mod` is opaque, so it is asked about every pair, from several threads at once.
  static Mask from_callable(const MaskShape& shape, MaskMod mask_mod, std::string description = "a C++ callable");

  /// Whether it is anything but full().
  bool is_given() const;
  const MaskShape& shape() const { return shape_; }
  const MaskRule& rule() const { return *rule_; }
  Index q_tiles() const { return ceil_div(shape_.q_len, mask_tile); }
  Index kv_tiles() const { return ceil_div(shape_.kv_len, mask_tile); }
  /// 1 where the rule does not vary along the axis, else the shape's size.
  Index distinct_batches() const { return rule_->varies_by_batch() ? shape_.batch : 1; }
  Index distinct_heads() const { return rule_->varies_by_head() ? shape_.heads : 1; }
  /// The tile's pairs that lie inside the shape.
  MaskRegion region(Index b, Index h, Index q_tile, Index kv_tile) const;

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const { return rule_->visible(b, h, q_idx, kv_idx); }
  /// The exact coverage of the tile's pairs that lie inside the shape. `bits` is written only where it is partial.
  Coverage tile(Index b, Index h, Index q_tile, Index kv_tile, TileBits& bits) const;
  /// The visible pairs of a region() whatever its coverage, for rules that are built on other masks.
  TileBits bitmap(const MaskRegion& pairs) const;

 private:
  MaskShape shape_;
  std::shared_ptr<const MaskRule> rule_;
  std::shared_ptr<TileCache> cache_;
};

}  // namespace attnparity::inline call
