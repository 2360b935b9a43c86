#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

namespace expression {
struct ScorePlan;
}

/// An expression of `score`, b, h, q_idx, kv_idx and tensors. Immutable, and cheap to copy.
class ScoreMod {
 public:
  /// Where a call that was cut from another has its first pair.
  struct Origin {
    Index batch = 0;
    Index head = 0;
    Index query = 0;
    Index key = 0;
  };

  /// Throws InputError. A fault that only some pairs have, such as an index out of range, is thrown when a visible
  /// one is scored.
  ScoreMod(const MaskShape& shape, std::string_view source, const std::map<std::string, Tensor>& tensors = {});

  /// For a part of the call, whose pairs keep their scores.
  ScoreMod from(const Origin& origin) const;

  /// On one line. With tensors(), it makes this score_mod again, for a part too.
  std::string source() const;
  /// Those that it reads.
  const std::map<std::string, Tensor>& tensors() const;
  /// Whether it only adds what does not depend on the score, or hides keys.
  bool is_additive() const;
  const expression::ScorePlan& plan() const;
  const Origin& origin() const { return origin_; }

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled_;
  Origin origin_;
  bool is_part_ = false;
};

}  // namespace attnparity::inline call
