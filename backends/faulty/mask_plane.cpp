#include "backends/faulty/mask_plane.hpp"

#include <algorithm>

#include "framework/call/mask/dense.hpp"

namespace attnparity::faulty {

MaskPlane::MaskPlane(std::span<std::uint8_t> pairs, Index q_len, Index kv_len)
    : pairs_(pairs), kv_len_(kv_len), rows_(q_len) {
  for (Index i = 0; i < q_len; ++i) {
    const auto row = pairs.subspan(i * kv_len, kv_len);
    const auto first = std::ranges::find(row, 1);
    if (first == row.end()) continue;
    rows_[i] = Ends{first - row.begin(), row.rend() - std::find(row.rbegin(), row.rend(), 1) - 1};
  }
  diagonal_ = find_diagonal();
  window_edge_ = find_window_edge();
}

void MaskPlane::fill(Index q_idx, Index begin, Index end, std::uint8_t value) {
  begin = std::max<Index>(begin, 0);
  end = std::min(end, kv_len_);
  if (begin < end) std::ranges::fill(pairs_.subspan(q_idx * kv_len_ + begin, end - begin), value);
}

std::optional<Index> MaskPlane::find_diagonal() const {
  std::optional<Index> reach;
  for (Index i = 0; i < q_len(); ++i) {
    if (rows_[i]) reach = std::max(reach.value_or(-q_len()), rows_[i]->last - i);
  }
  return reach == 0 || reach == kv_len_ - q_len() ? reach : std::nullopt;
}

std::optional<Index> MaskPlane::find_window_edge() const {
  Index edge = kv_len_;
  for (Index i = 0; i < q_len(); ++i) {
    if (rows_[i]) edge = std::min(edge, rows_[i]->first - i);
  }
  // A window's edge moves on with the query, unlike the start of a document or the end of left padding.
  const auto on_edge = [&](Index i) { return rows_[i] && rows_[i]->first == i + edge; };
  if (q_len() == 1 && on_edge(0) && edge > 0) return edge;
  for (Index i = 1; i < q_len(); ++i) {
    if (on_edge(i - 1) && on_edge(i)) return edge;
  }
  return std::nullopt;
}

Mask edited(const Mask& mask, const std::function<void(MaskPlane&)>& edit) {
  const MaskShape& shape = mask.shape();
  const Tensor dense = dense_mask(mask).clone();
  const Index pairs = shape.q_len * shape.kv_len;
  for (Index first = 0; first < dense.numel(); first += pairs) {
    MaskPlane plane(std::span(dense.data<std::uint8_t>() + first, pairs), shape.q_len, shape.kv_len);
    edit(plane);
  }
  return mask_from_tensor(shape, dense);
}

}  // namespace attnparity::faulty
