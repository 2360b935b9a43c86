// Faults in which keys a row sees. Each offers its usual forms, and once the keys are fitted, the form that they show.
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <set>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/hypotheses/band.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

using Anchor = KeyRun::Anchor;
constexpr Index open_end = KeyRun::open;

/// Offers edits that need the band of their row's head.
struct BandOffers {
  Search& search;
  std::shared_ptr<HeadBands> bands = std::make_shared<HeadBands>(search.problem.mask());

  void operator()(std::string text, const std::function<void(RowCall&, const HeadBand&)>& edit) const {
    search.offer(std::move(text), [bands = bands, edit](RowCall& call) { edit(call, bands->of(call.at)); });
  }
  void moved(const std::string& text, const EdgeShift& shift) const {
    for (const Fences fences : {Fences::hold, Fences::yield})
      (*this)(text, [=](RowCall& call, const HeadBand& band) { move_bounds(call, band, shift, fences); });
  }
  void runs(const KeyRuns& runs, const std::string& text = "") const {
    search.offer(text.empty() ? describe(runs, search.shape) : text, [=](RowCall& call) { reweigh(call, runs); });
  }
};

KeyRun leak(Anchor anchor, Index begin, Index end) { return {begin, end, 1, true, anchor}; }

std::string moved_by(Index keys) {
  return fmt::format("{} too {}", counted(std::abs(keys), "key"), keys > 0 ? "late" : "early");
}

std::string describe_bounds(const EdgeShift& shift) {
  if (shift.lower == 0) return fmt::format("The diagonal, where a row's keys end, lies {}.", moved_by(shift.upper));
  if (shift.upper == 0) return fmt::format("The window begins {}.", moved_by(shift.lower));
  return fmt::format("The window begins {}, and ends {}.", moved_by(shift.lower), moved_by(shift.upper));
}

/// By how many keys, beyond one, the fitted runs move an end of the worst rows. An end of K tells nothing.
std::set<Index> fitted_shifts(const Search& search) {
  std::set<Index> shifts;
  if (search.key_runs.empty()) return shifts;
  for (WeighedRow& row : search.suspects()) {
    const KeySpan before = span_of(row.call.visible);
    reweigh(row.call, search.key_runs);
    const KeySpan after = span_of(row.call.visible);
    if (after.first > 0 && after.first <= after.last) shifts.insert(after.first - before.first);
    if (after.last >= 0 && after.last < row.call.used_keys - 1) shifts.insert(after.last - before.last);
  }
  const Index other_alignment = std::abs(search.shape.kv_len - search.shape.q_len);
  std::erase_if(shifts, [=](Index shift) { return std::abs(shift) <= 1 || std::abs(shift) == other_alignment; });
  return shifts;
}

/// The mask as it is `by` queries or keys further on, or both, with and without its diagonal.
void offer_slid_masks(const BandOffers& offer, Index by) {
  const Mask& mask = offer.search.problem.mask();
  for (const EdgeShift slide : {EdgeShift{by, by}, {-by, -by}, {0, by}, {0, -by}, {by, 0}, {-by, 0}}) {
    for (const bool keeps_diagonal : {true, false}) {
      offer(fmt::format("The mask is read at other positions: at query i{:+} and key j{:+} for query i and key j.",
                        slide.lower, slide.upper),
            [=, &mask](RowCall& call, const HeadBand& band) {
              const bool bounded = keeps_diagonal && span_of(call.visible).last <= call.at.i + band.upper;
              const Index i = std::clamp<Index>(call.at.i + slide.lower, 0, mask.shape().q_len - 1);
              const std::vector<std::uint8_t> other = mask_row(mask, {call.at.b, call.at.h, i});
              for (Index j = 0; j < call.key_count(); ++j) {
                const bool beyond = bounded && j > call.at.i + band.upper;
                call.visible[j] = beyond ? 0 : other[std::clamp<Index>(j + slide.upper, 0, call.key_count() - 1)];
              }
            });
    }
  }
}

/// Whether the fitted runs only show or hide keys that lie next to an edge of the mask.
bool moves_edges_by_one(const Search& search) {
  return std::ranges::all_of(search.suspects(), [&](const WeighedRow& row) {
    RowCall call = row.call;
    reweigh(call, search.key_runs);
    const std::vector<std::uint8_t>& before = row.call.visible;
    for (Index j = 0, last = call.key_count() - 1; j <= last; ++j) {
      if (call.visible[j] != before[j] && before[std::max<Index>(j - 1, 0)] == before[j] &&
          before[std::min(j + 1, last)] == before[j])
        return false;
    }
    return call.bias == row.call.bias;
  });
}

void show_only(RowCall& call, Index begin, Index end) {
  for (Index j = 0; j < call.key_count(); ++j) call.visible[j] = j >= begin && j < end ? 1 : 0;
}

}  // namespace

void propose_causal_alignment(Search& search) {
  const Shape& shape = search.shape;
  const Index offset = shape.kv_len - shape.q_len;
  if ((offset == 0 && !shape.lengths) || !search.problem.stated_mask()) return;
  const BandOffers offer{search};
  for (const Index sign : {-1, 1}) {
    const std::string text =
        fmt::format("The mask is aligned {}{}.", sign > 0 ? "bottom-right, not top-left" : "top-left, not bottom-right",
                    shape.lengths ? ", in each sequence" : ": its diagonal lies " + moved_by(sign * offset));
    for (const bool moves_window : {true, false}) {
      for (const Fences fences : {Fences::hold, Fences::yield}) {
        offer(text, [=, &shape](RowCall& call, const HeadBand& band) {
          const Index rows = shape.queries(call.at.b);
          const Index shift = sign * (shape.keys(call.at.b) - rows);
          // A diagonal that passes through no row is no alignment: it hides nothing, or everything.
          const Index upper = band.upper + shift;
          if (upper > -rows && upper < call.used_keys)
            move_bounds(call, band, {moves_window ? shift : 0, shift}, fences);
        });
      }
    }
  }
  offer("The mask is aligned top-left, not to the last key in use.",
        [](RowCall& call, const HeadBand& band) { move_bounds(call, band, {-band.upper, -band.upper}, Fences::hold); });
}

void propose_mask_off_by_one(Search& search) {
  if (!search.problem.stated_mask()) return;
  const BandOffers offer{search};
  for (const EdgeShift shift : {EdgeShift{0, 1}, {0, -1}, {-1, 0}, {1, 0}, {1, 1}, {-1, -1}, {-1, 1}, {1, -1}})
    offer.moved(describe_bounds(shift), shift);
  offer.runs({leak(Anchor::first, -1, 0)}, "Each document or run of valid keys begins 1 key too early.");
  offer.runs({leak(Anchor::end, 0, 1)}, "Each document or run of valid keys ends 1 key too late.");
  offer_slid_masks(offer, 1);
  for (const Index by : fitted_shifts(search)) {
    for (const EdgeShift shift : {EdgeShift{0, by}, {by, 0}}) offer.moved(describe_bounds(shift), shift);
  }
  if (!search.key_runs.empty() && moves_edges_by_one(search))
    offer.runs(search.key_runs, "An edge of the mask is one key off. " + describe(search.key_runs, search.shape));
}

void propose_mask_shifted(Search& search) {
  if (!search.problem.stated_mask()) return;
  const BandOffers offer{search};
  for (const Index by : fitted_shifts(search)) {
    offer.moved(
        fmt::format("The mask is made for other positions, as with a wrong cache offset: it lies {}.", moved_by(by)),
        {by, by});
    offer_slid_masks(offer, by);
  }
}

void propose_mask_ignored(Search& search) {
  const BandOffers offer{search};
  const Index keys = search.shape.kv_len;
  offer.runs({leak(Anchor::zero, 0, open_end)}, "The mask is ignored: every row sees every key.");
  const std::string no_upper = "The mask's upper bound is ignored: rows see the keys after their last.";
  const std::string no_lower = "The mask's lower bound is ignored: rows see the keys before their window or document.";
  offer.runs({leak(Anchor::end, 0, open_end)}, no_upper);
  offer.runs({leak(Anchor::first, -open_end, 0)}, no_lower);
  offer.moved(no_upper, {0, keys});
  offer.moved(no_lower, {-keys, 0});
  offer.moved("The window is ignored on both sides.", {-keys, keys});
  for (const bool at_top : {keys >= search.shape.q_len, keys < search.shape.q_len}) {
    offer("Only a causal mask is applied, and no other. If that is meant, say so with --causal or is_causal.",
          [=](RowCall& call, const HeadBand&) { show_only(call, 0, (at_top ? call.at.i : call.diagonal) + 1); });
  }
  if (!search.problem.stated_mask()) return;
  offer("Only the diagonal and the window are applied: documents or padding are ignored.",
        [](RowCall& call, const HeadBand& band) {
          show_only(call, band.lower ? call.at.i + *band.lower : 0, call.at.i + band.upper + 1);
        });
  for (const Index tile : {128, 64, 32, 16, 8}) {
    for (const Index queries : {tile, Index{1}}) {
      search.offer(
          fmt::format("The mask only skips whole tiles of {}: inside the others it is ignored.", tile),
          [=, &search](RowCall& call) { call.visible = mask_row(search.problem.mask(), call.at, queries, tile); });
    }
  }
}

void propose_mask_polarity(Search& search) {
  search.offer("The mask is inverted: rows see just the keys that it hides.", [](RowCall& call) {
    for (std::uint8_t& seen : call.visible) seen ^= 1;
  });
  const BandOffers offer{search};
  const std::string added = "The mask hides nothing: it is added to the scores, as 1 for a ";
  offer.runs({{0, open_end, std::exp(1)}, leak(Anchor::zero, 0, open_end)}, added + "visible key and 0 for the rest.");
  offer.runs({{0, open_end, std::exp(1), true}}, added + "hidden key and 0 for the rest.");
}

void propose_tail_keys_dropped(Search& search) {
  const BandOffers offer{search};
  const Index keys = search.shape.kv_len;
  // The usual sizes, and then the multiples of 8 that divide the number of keys that the fit keeps.
  std::vector<Index> tiles{128, 64, 32, 16, 256, 8, 512, 1024, 4, 2};
  for (const KeyRun& run : search.key_runs) {
    if (run.begin <= 0 || run.begin >= keys || run.end < keys) continue;
    for (Index tile = round_up(keys - run.begin + 1, 8); tile <= 256; tile += 8) {
      if (run.begin % tile == 0) tiles.push_back(tile);
    }
  }
  std::set<Index> tails{0};
  for (const Index tile : tiles) {
    if (!tails.insert(keys % tile).second) continue;
    const KeyRuns lost{{keys - keys % tile, open_end}};
    offer.runs(lost, fmt::format("{} That is the last, partial tile, as with tiles of {}.",
                                 describe(lost, search.shape), tile));
  }
  for (const Index tile : {128, 64, 32, 16}) {
    offer(fmt::format("The last, partial tile of the keys in use is dropped, if tiles hold {}.", tile),
          [=](RowCall& call, const HeadBand& band) { reweigh(call, {{band.used_keys / tile * tile, open_end}}); });
  }
}

void propose_wrong_keys(Search& search) {
  if (!search.key_runs.empty()) BandOffers{search}.runs(search.key_runs);
}

}  // namespace attnparity::inline explain
