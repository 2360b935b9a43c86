#include "framework/explain/diagnosis/hypotheses/band.hpp"

#include <algorithm>
#include <set>

namespace attnparity::inline explain {
namespace {

/// The offset that most rows share. One row's word is taken only if no other has one.
std::optional<Index> commonest(const std::map<Index, Index>& votes) {
  const auto best = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  if (best == votes.end() || (best->second < 2 && votes.size() > 1)) return std::nullopt;
  return best->first;
}

HeadBand read_band(const Mask& mask, Index b, Index h, const std::vector<Band>& exact) {
  const Index q_len = mask.shape().queries(b);
  const Index kv_len = mask.shape().keys(b);
  // Seven pairs, evenly spread. Both of a pair vote alike only for an edge that moves with the row.
  std::set<Index> rows;
  for (Index part = 0; part <= 6; ++part) {
    const Index row = part * std::max<Index>(q_len - 2, 0) / 6;
    rows.insert({row, std::max(row, std::min(row + 1, q_len - 1))});
  }
  HeadBand band;
  std::map<Index, Index> lower_votes;
  std::map<Index, Index> upper_votes;
  for (const Index i : rows) {
    const auto [first, last] = span_of(mask_row(mask, {b, h, i}));
    if (first > last) continue;
    if (first > 0) ++lower_votes[first - i];
    if (last < kv_len - 1) ++upper_votes[last - i];
    band.used_keys = std::max(band.used_keys, last + 1);
  }
  band.upper = commonest(upper_votes).value_or(kv_len - q_len);
  band.lower = commonest(lower_votes);
  if (!exact.empty()) {
    const auto [alignment, window] = exact.back();
    const Index diagonal = mask.shape().diagonal(b, alignment);
    band.upper = window.right < 0 ? kv_len - q_len : diagonal + window.right;
    band.lower = window.left < 0 ? std::nullopt : std::optional(diagonal - window.left);
  }
  // The first row that may see key j sees key j - 1 too, unless something lies between them.
  band.fences.resize(mask.shape().kv_len);
  for (Index j = std::max<Index>(band.upper, 1); j < std::min(kv_len, q_len + band.upper); ++j) {
    band.fences[j] = mask.visible(b, h, j - band.upper, j) && mask.visible(b, h, j - band.upper, j - 1) ? 0 : 1;
  }
  return band;
}

}  // namespace

const HeadBand& HeadBands::of(const RowId& at) {
  const std::pair head(at.b % mask_.distinct_batches(), at.h % mask_.distinct_heads());
  // A short sequence has too few rows to show its band, which the others then do.
  if (!exact_) exact_ = mask_.shape().lengths ? bands_of(mask_) : std::vector<Band>{};
  auto known = known_.find(head);
  if (known == known_.end()) known = known_.emplace(head, read_band(mask_, head.first, head.second, *exact_)).first;
  return known->second;
}

void move_bounds(RowCall& call, const HeadBand& band, const EdgeShift& shift, Fences fences) {
  const auto [first, last] = span_of(call.visible);
  const Index keys = call.key_count();
  const Index upper = call.at.i + band.upper;
  const auto open = [&](Index j) { return fences == Fences::yield || band.fences[j] == 0; };
  if (last == upper) {
    for (Index j = last + 1; j < keys && j <= upper + shift.upper && open(j); ++j) call.visible[j] = 1;
  }
  if (band.lower && first == call.at.i + *band.lower) {
    for (Index j = first; j > 0 && j > first + shift.lower && open(j); --j) call.visible[j - 1] = 1;
  }
  if (last <= upper && shift.upper < 0) {
    std::fill(call.visible.begin() + std::clamp<Index>(upper + shift.upper + 1, 0, keys), call.visible.end(), 0);
  }
  if (band.lower && shift.lower > 0) {
    std::fill_n(call.visible.begin(), std::clamp<Index>(call.at.i + *band.lower + shift.lower, 0, keys), 0);
  }
}

}  // namespace attnparity::inline explain
