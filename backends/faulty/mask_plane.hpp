#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "framework/call/mask/mask.hpp"

namespace attnparity::faulty {

/// One head's dense mask, to be edited. A Mask does not say what it was built from, so the bounds that a kernel
/// would have been told are read off its pairs. They describe the mask as it was before any edit.
class MaskPlane {
 public:
  /// `pairs` is [q_len, kv_len], 1 where visible.
  MaskPlane(std::span<std::uint8_t> pairs, Index q_len, Index kv_len);

  Index q_len() const { return std::ssize(rows_); }
  Index kv_len() const { return kv_len_; }
  std::span<std::uint8_t> pairs() const { return pairs_; }

  /// The first and last key that a query sees.
  struct Ends {
    Index first;
    Index last;
  };
  /// Nothing for a query that sees no key.
  const std::optional<Ends>& ends(Index q_idx) const { return rows_[q_idx]; }
  /// If the mask is causal, the largest kv_idx - q_idx that it shows: 0 for top-left, Lk - Lq for bottom-right.
  std::optional<Index> diagonal() const { return diagonal_; }
  /// If it has a sliding window, the smallest kv_idx - q_idx that it shows.
  std::optional<Index> window_edge() const { return window_edge_; }

  /// Shows or hides the keys [begin, end) of a query, which may be none or reach outside the mask.
  void show(Index q_idx, Index begin, Index end) { fill(q_idx, begin, end, 1); }
  void hide(Index q_idx, Index begin, Index end) { fill(q_idx, begin, end, 0); }

 private:
  void fill(Index q_idx, Index begin, Index end, std::uint8_t value);
  std::optional<Index> find_diagonal() const;
  std::optional<Index> find_window_edge() const;

  std::span<std::uint8_t> pairs_;
  Index kv_len_;
  std::vector<std::optional<Ends>> rows_;
  std::optional<Index> diagonal_;
  std::optional<Index> window_edge_;
};

/// The mask after `edit` has been applied to each of its distinct heads.
Mask edited(const Mask& mask, const std::function<void(MaskPlane&)>& edit);

}  // namespace attnparity::faulty
