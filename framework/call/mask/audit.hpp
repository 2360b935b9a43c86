#pragma once

#include <array>
#include <string>
#include <vector>

#include "framework/call/mask/mask.hpp"
#include "framework/call/mask/picture.hpp"

namespace attnparity::inline call {

/// Two forms of one mask, compared pair by pair. Heads and batch entries along which neither varies count once.
struct MaskComparison {
  std::string a;
  std::string b;
  Index pairs = 0;
  Index only_in_a = 0;  ///< Pairs that `a` shows and `b` hides.
  Index only_in_b = 0;
  std::vector<std::array<Index, 4>> first_disagreements;  ///< A few (b, h, q_idx, kv_idx), in order.
  MaskGrid disagreements = {};  ///< Over all heads and batch entries; no rows where the two agree.
};

/// Its counts, too, take one head or batch entry along an axis where the rule does not vary.
struct MaskAudit {
  std::string description;
  Index visible_pairs = 0;
  Index empty_rows = 0;
  Index empty_blocks = 0;
  Index partial_blocks = 0;
  Index full_blocks = 0;
  std::vector<MaskComparison> comparisons;
  MaskPicture picture = {};

  bool agrees() const;
};

/// Compares the rule itself, asked one pair at a time ("mask_mod"), with its "dense mask" and its "block mask".
MaskAudit audit_mask(const Mask& mask);

/// For two masks of one shape that came from different sources.
MaskComparison compare_masks(const Mask& a, const std::string& a_name, const Mask& b, const std::string& b_name);

}  // namespace attnparity::inline call
