#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <set>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/hypotheses/band.hpp"
#include "framework/explain/diagnosis/hypotheses/proposals.hpp"

namespace attnparity::inline explain {
namespace {

/// Offers edits that need the band of their row's head.
class BandOffers {
 public:
  explicit BandOffers(Search& search) : search_(search), bands_(std::make_shared<Bands>(search.problem().mask())) {}

  const Band& band(const RowCall& call) const { return bands_->of(call.at); }
  void operator()(std::string text, std::function<void(RowCall&, const Band&)> edit) const {
    search_.offer(
        {std::move(text), [bands = bands_, edit = std::move(edit)](RowCall& call) { edit(call, bands->of(call.at)); }});
  }
  void moved_bounds(const std::string& text, const EdgeShift& shift) const {
    for (const Fences fences : {Fences::hold, Fences::yield}) {
      (*this)(text, [=](RowCall& call, const Band& own) { move_bounds(call, own, shift, fences); });
    }
  }

 private:
  Search& search_;
  std::shared_ptr<Bands> bands_;
};

/// The key at which the row should stop, going up (+1) or down (-1) from its other edge, to give the backend's output.
Index best_edge(const RowCall& call, Index direction) {
  const auto [first, last] = span_of(call.visible);
  std::vector<double> sum(call.got.size());
  double lse = call.sink;
  std::pair best(infinity, direction > 0 ? last : first);
  for (Index j = direction > 0 ? first : last; j >= 0 && j < call.key_count(); j += direction) {
    if (call.visible[j] == 0 && j > first && j < last) continue;
    const double score = call.score(j);
    lse = log_add(lse, score);
    const double weight = std::exp(score - lse);
    const std::span<const double> value = call.value(j);
    double misfit = 0;
    for (std::size_t c = 0; c < sum.size(); ++c) {
      sum[c] += weight * (value[c] - sum[c]);
      misfit += (sum[c] - call.got[c]) * (sum[c] - call.got[c]);
    }
    if (misfit < best.first) best = {misfit, j};
  }
  return best.second;
}

std::string moved_by(Index keys) {
  return fmt::format("{} too {}", counted(std::abs(keys), "key"), keys > 0 ? "late" : "early");
}

std::string describe(const EdgeShift& shift, std::string_view lower, std::string_view upper) {
  if (shift.lower == 0) return fmt::format("{} {}.", upper, moved_by(shift.upper));
  if (shift.upper == 0) return fmt::format("{} {}.", lower, moved_by(shift.lower));
  return fmt::format("{} {}, and ends {}.", lower, moved_by(shift.lower), moved_by(shift.upper));
}

/// Shifts of one bound by any number of keys, read from the worst rows. A row that runs to an end of K tells nothing.
std::vector<EdgeShift> fitted_shifts(const Search& search, const BandOffers& offers) {
  const Index other_alignment = std::abs(search.shape().kv_len - search.shape().q_len);
  std::set<std::pair<Index, Index>> found;
  for (const RowCall* call : search.suspects(4)) {
    const Band& band = offers.band(*call);
    const Index last = best_edge(*call, 1);
    if (last < call->key_count() - 1) found.emplace(0, last - call->at.i - band.upper);
    const Index first = band.lower ? best_edge(*call, -1) : 0;
    if (first > 0) found.emplace(first - call->at.i - *band.lower, 0);
  }
  std::vector<EdgeShift> shifts;
  for (const auto [lower, upper] : found) {
    if (std::abs(lower) > 1 || (std::abs(upper) > 1 && std::abs(upper) != other_alignment))
      shifts.push_back({lower, upper});
  }
  return shifts;
}

/// The mask as it is one query or key further on, as when token labels are read one place off.
void offer_slid_masks(const BandOffers& offer, const Mask& mask) {
  for (const auto [di, dj] : {std::pair<Index, Index>{1, 1}, {-1, -1}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}}) {
    const std::string text =
        fmt::format("The mask is read one place off: at query i{:+} and key j{:+} for query i and key j.", di, dj);
    for (const bool keeps_diagonal : {true, false}) {
      offer(text, [=, &mask, di = di, dj = dj](RowCall& call, const Band& band) {
        const bool bounded = keeps_diagonal && span_of(call.visible).last <= call.at.i + band.upper;
        const Index i = std::clamp<Index>(call.at.i + di, 0, mask.shape().q_len - 1);
        const std::vector<std::uint8_t> other = mask_row(mask, {call.at.b, call.at.h, i});
        for (Index j = 0; j < call.key_count(); ++j) {
          const bool beyond = bounded && j > call.at.i + band.upper;
          call.visible[j] = beyond ? 0 : other[std::clamp<Index>(j + dj, 0, call.key_count() - 1)];
        }
      });
    }
  }
}

void show(RowCall& call, Index begin, Index end) {
  for (Index j = std::max<Index>(begin, 0); j < std::min(end, call.key_count()); ++j) call.visible[j] = 1;
}

void show_only(RowCall& call, Index begin, Index end) {
  std::ranges::fill(call.visible, 0);
  show(call, begin, end);
}

/// The largest power of two that divides `count`.
Index binary_factor(Index count) { return count & -count; }

/// The usual tile sizes, then those that the worst rows suggest, the roundest first.
std::vector<Index> tail_tiles(const Search& search) {
  const Index keys = search.shape().kv_len;
  std::vector<Index> tiles;
  for (const RowCall* call : search.suspects(2)) {  // A size must divide the number of keys that were kept.
    const Index kept = best_edge(*call, 1) + 1;
    for (Index tile = std::max<Index>(keys - kept + 1, 4); tile <= 256 && kept < keys; ++tile) {
      if (kept % tile == 0) tiles.push_back(tile);
    }
  }
  std::ranges::stable_sort(tiles, std::greater{}, binary_factor);
  tiles.insert(tiles.begin(), {128, 64, 32, 16, 256, 8, 512, 1024});
  return tiles;
}

/// `tile`, or for a power of two all those that leave the same tail of `keys`.
std::string describe_tiles_like(Index tile, Index keys) {
  Index least = tile;
  Index most = tile;
  if (tile == binary_factor(tile)) {
    while (least > 2 && keys % (least / 2) == keys % tile) least /= 2;
    while (most < 256 && keys % (most * 2) == keys % tile) most *= 2;
  }
  return least == most ? std::to_string(tile) : fmt::format("a power of two from {} to {}", least, most);
}

}  // namespace

void propose_causal_alignment(Search& search) {
  const Index offset = search.shape().kv_len - search.shape().q_len;
  if (offset == 0) return;
  const BandOffers offer(search);
  const auto text = [](std::string_view used, std::string_view meant, Index keys) {
    return fmt::format("The mask is aligned {}, not {}: its diagonal lies {}.", used, meant, moved_by(keys));
  };
  for (const Index shift : {-offset, offset}) {
    const bool to_top_left = shift == -offset;
    const std::string sentence =
        to_top_left ? text("top-left", "bottom-right", shift) : text("bottom-right", "top-left", shift);
    offer.moved_bounds(sentence, {shift, shift});
    offer.moved_bounds(sentence, {0, shift});
  }
  offer("The mask is aligned top-left, not to the last key in use.",
        [](RowCall& call, const Band& band) { move_bounds(call, band, {-band.upper, -band.upper}, Fences::hold); });
}

void propose_mask_off_by_one(Search& search) {
  const BandOffers offer(search);
  const std::vector<EdgeShift> by_one{{0, 1}, {0, -1}, {-1, 0}, {1, 0}, {1, 1}, {-1, -1}, {-1, 1}, {1, -1}};
  const auto bounds_text = [](const EdgeShift& shift) {
    return describe(shift, "The window begins", "The diagonal, where a row's keys end, lies");
  };
  for (const EdgeShift& shift : by_one) offer.moved_bounds(bounds_text(shift), shift);
  for (const EdgeShift& shift : by_one) {
    offer(describe(shift, "Each document or run of valid keys begins", "Each document or run of valid keys ends"),
          [=](RowCall& call, const Band& band) { move_boundaries(call, band, shift); });
    offer(describe(shift, "Each run of visible keys begins", "Each run of visible keys ends"),
          [=](RowCall& call, const Band&) { move_boundaries(call, {.upper = -call.at.i - 1}, shift); });
  }
  offer_slid_masks(offer, search.problem().mask());
  for (const EdgeShift& shift : fitted_shifts(search, offer)) offer.moved_bounds(bounds_text(shift), shift);
}

void propose_mask_ignored(Search& search) {
  const BandOffers offer(search);
  const Index keys = search.shape().kv_len;
  offer("The mask is ignored: every row sees every key.", [=](RowCall& call, const Band&) { show(call, 0, keys); });
  const std::string no_upper = "The mask's upper bound is ignored: rows see the keys after their last.";
  const std::string no_lower = "The mask's lower bound is ignored: rows see the keys before their window or document.";
  offer(no_upper, [=](RowCall& call, const Band&) { show(call, span_of(call.visible).last, keys); });
  offer(no_lower, [](RowCall& call, const Band&) { show(call, 0, span_of(call.visible).first); });
  offer.moved_bounds(no_upper, {0, keys});
  offer.moved_bounds(no_lower, {-keys, 0});
  offer.moved_bounds("The window is ignored on both sides.", {-keys, keys});
  for (const Index offset : std::set<Index>{keys - search.shape().q_len, 0}) {
    offer("Only a causal mask is applied, and no other. If that is meant, say so with --causal or is_causal.",
          [=](RowCall& call, const Band&) { show_only(call, 0, call.at.i + offset + 1); });
  }
  offer("Only the diagonal and the window are applied: documents or padding are ignored.",
        [](RowCall& call, const Band& band) {
          show_only(call, band.lower ? call.at.i + *band.lower : 0, call.at.i + band.upper + 1);
        });
  for (const Index tile : {128, 64, 32, 16, 8}) {
    search.offer({fmt::format("The mask only skips whole tiles of {}: inside the others it is ignored.", tile),
                  [tile, &mask = search.problem().mask()](RowCall& call) {
                    call.visible = visited_keys(mask, call.at, tile, tile);
                  }});
  }
}

void propose_tail_keys_dropped(Search& search) {
  const BandOffers offer(search);
  const Index keys = search.shape().kv_len;
  std::set<Index> tails{0};
  for (const Index tile : tail_tiles(search)) {
    if (!tails.insert(keys % tile).second) continue;
    offer(fmt::format("The keys from {} on are dropped: the last, partial tile, if tiles hold {}.", keys - keys % tile,
                      describe_tiles_like(tile, keys)),
          [=](RowCall& call, const Band&) { std::fill_n(call.visible.rbegin(), keys % tile, 0); });
  }
  for (const Index tile : {128, 64, 32, 16}) {
    offer(fmt::format("The last, partial tile of the keys in use is dropped, if tiles hold {}.", tile),
          [=](RowCall& call, const Band& band) {
            std::fill(call.visible.begin() + band.used_keys / tile * tile, call.visible.end(), 0);
          });
  }
}

}  // namespace attnparity::inline explain
