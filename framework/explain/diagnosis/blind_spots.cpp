#include "framework/explain/diagnosis/blind_spots.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "framework/call/score/program.hpp"
#include "framework/call/storage/pages.hpp"

namespace attnparity::inline explain {
namespace {

bool in_every_sequence(const Shape& shape, const auto& holds) {
  return std::ranges::all_of(std::views::iota(Index{0}, shape.batch),
                             [&](Index b) { return shape.queries(b) == 0 || shape.keys(b) == 0 || holds(b); });
}

/// Whether each row sees as many keys as a causal mask of that alignment shows it, or without one, all.
bool counts_match(const Shape& shape, const Expectation& expectation, std::optional<Alignment> alignment) {
  const MaskShape pairs = shape.mask_shape();
  for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
    if (expectation.rows[row].left_out) continue;
    const Index b = row / shape.q_len / shape.q_heads;
    const Index offset = alignment ? pairs.diagonal(b, *alignment) : shape.kv_len;
    const Index keys = std::clamp<Index>(row % shape.q_len + offset + 1, 0, shape.keys(b));
    if (expectation.rows[row].visible_keys != keys) return false;
  }
  return true;
}

void add_mask_spots(const Problem& problem, const Expectation& expectation, std::vector<std::string>& spots) {
  const Shape& shape = problem.shape();
  if (!problem.stated_mask()) return;
  const Mask& mask = *problem.stated_mask();
  const MaskTraits traits = mask.rule().traits();
  const bool causal = counts_match(shape, expectation, Alignment::bottom_right) ||
                      counts_match(shape, expectation, Alignment::top_left);
  if (traits.has_window && in_every_sequence(shape, [&](Index b) {
        return mask.visible(shape.lengths ? b : 0, 0, shape.queries(b) - 1, 0);
      })) {
    spots.emplace_back("a wrong window (no row reached it)");
  } else if (counts_match(shape, expectation, std::nullopt)) {
    spots.emplace_back("an ignored mask (it hides no key)");
  } else if (causal && traits.has_parts) {
    spots.emplace_back("a wrong window or boundary (no row reached one: the mask is no more than causal here)");
  }
  const bool is_square = in_every_sequence(shape, [&](Index b) { return shape.queries(b) == shape.keys(b); });
  if (is_square && shape.q_len > 1 && (causal || traits.has_diagonal)) {
    spots.emplace_back("a wrong causal alignment (Lq = Lk)");
  }
}

/// With no step after the cap, no score exceeds its row's LSE. A cap c lowers a score s by s^3 / 3c^2, so under c / 3
/// by less than 4%.
void add_cap_spot(const Problem& problem, const Expectation& expectation, std::vector<std::string>& spots) {
  const ScoreTerms& terms = problem.terms();
  if (!terms.softcap || !ScoreProgram(problem).after(softcap_step).empty()) return;
  const double highest = std::ranges::max(std::span(expectation.lse_centre.data<double>(), expectation.rows.size()));
  if (highest < *terms.softcap / 3) {
    spots.push_back(fmt::format("a slightly wrong softcap (no score came near the cap of {:g}: none is above {:.1f})",
                                *terms.softcap, std::ceil(10 * highest) / 10));
  }
}

void add_storage_spots(const Problem& problem, std::vector<std::string>& spots) {
  const Shape& shape = problem.shape();
  const Storage& storage = problem.stored().storage;
  const auto is_as_first = [&](Index b) {
    return shape.queries(b) == shape.queries(0) && shape.keys(b) == shape.keys(0);
  };
  if (shape.lengths && std::ranges::all_of(std::views::iota(Index{0}, shape.batch), is_as_first))
    spots.emplace_back("another sequence's length or diagonal (no two differ)");
  const auto is_in_order = [&](Index b) { return std::ranges::is_sorted(pages_of(problem.resolved(), b)); };
  if (storage.block_table && in_every_sequence(shape, is_in_order))
    spots.emplace_back("pages that are read in the pool's order (the table has them so)");
}

}  // namespace

std::optional<std::string> blind_spots(const Problem& problem, const Expectation& expectation) {
  const Shape& shape = problem.shape();
  std::vector<std::string> spots;
  if (std::ranges::max(expectation.rows, {}, &RowExpectation::visible_keys).visible_keys <= 1) {
    spots.emplace_back("any fault of the scores (no row sees more than one key)");
  }
  add_mask_spots(problem, expectation, spots);
  add_cap_spot(problem, expectation, spots);
  if (std::abs(problem.scale() * std::sqrt(shape.head_dim) - 1) < fp32_format.epsilon) {
    spots.emplace_back("an ignored scale (it is the default)");
  }
  if (shape.q_heads > 1 && (shape.kv_heads == shape.q_heads || shape.kv_heads == 1)) {
    spots.push_back(fmt::format("a wrong KV head map ({})", shape.kv_heads == 1 ? "one KV head" : "no GQA"));
  }
  add_storage_spots(problem, spots);
  const auto fill = [&](Index tile) {
    return in_every_sequence(shape, [&](Index b) { return shape.keys(b) % tile == 0; });
  };
  if (fill(64)) {
    spots.push_back(fmt::format("a mishandled last tile (Lk fills tiles of {})", fill(128) ? 128 : 64));
  }
  if (spots.empty()) return std::nullopt;
  return fmt::format("These inputs could not have shown {}.", fmt::join(spots, "; "));
}

}  // namespace attnparity::inline explain
