#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "framework/call/mask/bands.hpp"
#include "framework/explain/diagnosis/row_call.hpp"

namespace attnparity::inline explain {

/// The bounds that a mask seems to have in one head. They are read from its rows, so a dense mask has them too.
struct HeadBand {
  Index upper = 0;                  ///< Row i sees up to key i + upper: the diagonal, or a window's far edge.
  std::optional<Index> lower = {};  ///< And from key i + lower, if some row reaches a window.
  Index used_keys = 0;              ///< One past the last key that a row sees.
  /// 1 where a document or padding begins or ends between keys j - 1 and j.
  std::vector<std::uint8_t> fences = {};
};

class HeadBands {
 public:
  explicit HeadBands(const Mask& mask) : mask_(mask) {}
  const HeadBand& of(const RowId& at);

 private:
  const Mask& mask_;
  std::optional<std::vector<Band>> exact_;
  std::map<std::pair<Index, Index>, HeadBand> known_;
};

/// By how many keys each edge moves; positive is towards later keys.
struct EdgeShift {
  Index lower = 0;
  Index upper = 0;
};

enum class Fences { hold, yield };

/// Moves the band's bounds, in a row that reaches them.
void move_bounds(RowCall& call, const HeadBand& band, const EdgeShift& shift, Fences fences);

}  // namespace attnparity::inline explain
