// Faults in where a sequence's keys begin and end, and in whose lengths give its diagonal.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "framework/call/mask/bands.hpp"
#include "framework/explain/diagnosis/hypotheses/misread_keys.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

using BySequence = std::function<Index(Index b)>;

/// What the mask may have been meant as; nothing if it is no band. Under one query, a causal mask hides no key.
std::vector<Band> meant_bands(const Problem& problem) {
  const std::vector<Band> bands = problem.shape().lengths ? bands_of(problem.mask()) : std::vector<Band>{};
  if (bands.empty()) return {};
  std::vector meant{bands.back()};
  if (problem.stated_mask() && problem.shape().q_len == 1 && meant[0].window.right < 0)
    meant.push_back({Alignment::bottom_right, {meant[0].window.left, 0}});
  return meant;
}

void show_window(RowCall& call, Window window, Index centre) {
  for (Index j = 0; j < call.key_count(); ++j) {
    const bool is_in =
        (window.left < 0 || j >= centre - window.left) && (window.right < 0 || j <= centre + window.right);
    call.visible[j] = is_in ? 1 : 0;
  }
}

/// The sequences whose lengths a kernel may take for those of sequence b.
std::vector<std::pair<std::string_view, BySequence>> other_sequences(Index batch) {
  return {{"sequence 0", [](Index) { return Index{0}; }},
          {"the last sequence", [=](Index) { return batch - 1; }},
          {"the sequence before it", [=](Index b) { return (b + batch - 1) % batch; }},
          {"the sequence before it", [](Index b) { return std::max<Index>(b - 1, 0); }},
          {"the next sequence", [=](Index b) { return (b + 1) % batch; }},
          {"the next sequence", [=](Index b) { return std::min(b + 1, batch - 1); }}};
}

Index sum_before(const std::vector<Index>& lengths, Index b) {
  return std::reduce(lengths.begin(), lengths.begin() + b);
}

/// The keys that lie in memory before sequence b's first, and from that on.
std::pair<Index, Index> room_of(const Problem& problem, Index b) {
  const auto& [q, k, v, storage, dtype] = problem.stored();
  if (storage.block_table) return {0, storage.block_table->size(1) * k.size(1)};
  if (!storage.cu_seqlens_k) return {0, k.size(2)};
  const auto start = static_cast<Index>(storage.cu_seqlens_k->at({b}));
  return {start, k.size(0) - start};
}

}  // namespace

void propose_sequence_diagonal(Search& search) {
  const Shape& shape = search.shape;
  const std::vector<Band> bands = search.problem.stated_mask() ? meant_bands(search.problem) : std::vector<Band>{};
  if (bands.empty()) return;
  const auto offer = [&](const std::string& whose, const BySequence& diagonal) {
    for (const Band& band : bands) {
      for (const bool moves_alibi : {false, true}) {
        if (moves_alibi && !search.problem.terms().alibi_slopes) continue;
        search.offer(fmt::format("Each sequence has the diagonal of {}, not its own.", whose), [=](RowCall& call) {
          show_window(call, band.window, call.at.i + diagonal(call.at.b));
          if (moves_alibi) call.diagonal = call.at.i + diagonal(call.at.b);
        });
      }
    }
  };
  const auto offer_lengths = [&](std::string_view whose, const BySequence& queries, const BySequence& keys) {
    offer(fmt::format("the lengths of {}", whose), [=](Index b) { return keys(b) - queries(b); });
    offer(fmt::format("its queries and the keys of {}", whose),
          [=, &shape](Index b) { return keys(b) - shape.queries(b); });
    offer(fmt::format("its keys and the queries of {}", whose),
          [=, &shape](Index b) { return shape.keys(b) - queries(b); });
  };
  const Lengths& lengths = *shape.lengths;
  const auto always = [](Index length) { return [=](Index) { return length; }; };
  offer_lengths("the longest", always(shape.q_len), always(std::ranges::max(lengths.keys)));
  offer_lengths("the whole cache", always(shape.q_len), always(room_of(search.problem, 0).second));
  if (shape.batch == 1) return;
  for (const auto& [whose, other] : other_sequences(shape.batch)) {
    offer_lengths(
        whose, [&shape, of = other](Index b) { return shape.queries(of(b)); },
        [&shape, of = other](Index b) { return shape.keys(of(b)); });
  }
  const Index totals = sum_before(lengths.keys, shape.batch) - sum_before(lengths.queries, shape.batch);
  offer("the packed totals", always(totals));
  for (const Index whole : {totals, Index{0}}) {
    offer("the packed tokens, taken as one sequence",
          [=, &lengths](Index b) { return whole + sum_before(lengths.queries, b) - sum_before(lengths.keys, b); });
  }
}

void propose_sequence_bounds(Search& search) {
  const Problem& problem = search.problem;
  const Shape& shape = search.shape;
  const Storage& storage = problem.stored().storage;
  const std::vector<Band> bands = meant_bands(problem);
  if (bands.empty() || search.sample_is_only_spoilt()) return;  // Any dead slot gives the same NaN.
  const auto offer = [&](const std::string& text, const BySequence& length, Index before = 0) {
    const MisreadKeys misread(problem, own_address(problem));
    for (const Band& band : bands) {
      for (const bool moves_diagonal : {true, false}) {
        search.offer(text, [=, &problem](RowCall& call) {
          const Index b = call.at.b;
          const auto [room_before, room] = room_of(problem, b);
          const Index first = -std::min(before, room_before);
          const Index end = std::clamp<Index>(length(b), 0, room);
          if (!misread.apply(call, first, end)) return;
          if (moves_diagonal) call.diagonal += end - problem.shape().keys(b);
          show_window(call, band.window, band.alignment == Alignment::top_left ? call.at.i - first : call.diagonal);
        });
      }
    }
  };
  const std::string_view beyond = storage.cu_seqlens_k ? "the next sequence's keys" : "slots that hold no key";
  const auto longer_by = [&shape](Index more) { return [=, &shape](Index b) { return shape.keys(b) + more; }; };
  offer(fmt::format("Each sequence's length is 1 key too long, so it reaches {}.", beyond), longer_by(1));
  offer("Each sequence's length is 1 key too short.", longer_by(-1));
  const auto offer_rounded = [&](std::string_view unit, Index size) {
    offer(fmt::format("Each sequence's length is rounded up to {} of {}, so it reaches {}.", unit, size, beyond),
          [=, &shape](Index b) { return round_up(shape.keys(b), size); });
  };
  if (storage.block_table) offer_rounded("whole pages", problem.stored().k.size(1));
  for (const Index tile : {64, 128, 32, 16}) offer_rounded("tiles", tile);
  offer(fmt::format("Each sequence has the length of the longest, so it reaches {}.", beyond),
        [longest = std::ranges::max(shape.lengths->keys)](Index) { return longest; });
  offer(fmt::format("Where a sequence ends is ignored, so it reaches {}.", beyond), longer_by(INT32_MAX));
  for (const auto& [whose, other] : other_sequences(shape.batch))
    offer(fmt::format("Each sequence has the length of {}.", whose),
          [&shape, of = other](Index b) { return shape.keys(of(b)); });
  if (!storage.cu_seqlens_k) return;
  offer("Each sequence begins 1 key too early, with the last of the sequence before it.", longer_by(0), 1);
  offer("Where a sequence begins is ignored: rows see the keys of the sequences before it.", longer_by(0), INT32_MAX);
  for (const Band& band : bands) {
    if (band.window.left >= 0 || band.window.right >= 0) continue;
    offer("The bounds of the sequences are ignored: rows see the keys of all.", longer_by(INT32_MAX), INT32_MAX);
  }
  if (!storage.cu_seqlens_q) return;
  search.offer("Each sequence's keys are read from where its queries begin, by cu_seqlens_q.",
               MisreadKeys(problem, [&storage](const Tensor& pages, Index b, Index j) {
                 return pages.offset_elems({0, static_cast<Index>(storage.cu_seqlens_q->at({b})) + j});
               }));
}

}  // namespace attnparity::inline explain
