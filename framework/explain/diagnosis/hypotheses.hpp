#pragma once

#include <span>
#include <string_view>

namespace attnparity::inline explain {

class Search;

/// A kind of fault that diagnosis can name.
struct Hypothesis {
  enum class Kind {
    signature,  ///< Known by the rows that it leaves blank, or by the LSE alone.
    formula,    ///< The backend computed another function.
    tiling,     ///< It depends on a tile size or a split, which takes many trials to find.
  };

  std::string_view id;
  Kind kind;
  /// Fits the parameters, and offers each variant with the sentence that describes it. Null for a signature.
  void (*propose)(Search&);
  std::string_view probe;  ///< The input that sets it apart from other causes.
};

/// Of two that fit equally well, the earlier is named first.
std::span<const Hypothesis> hypotheses();
/// Throws std::out_of_range.
const Hypothesis& hypothesis(std::string_view id);

}  // namespace attnparity::inline explain
