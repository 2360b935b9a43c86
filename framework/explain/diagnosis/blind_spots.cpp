#include "framework/explain/diagnosis/blind_spots.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "framework/call/score/program.hpp"

namespace attnparity::inline explain {
namespace {

/// Whether each row i sees as many keys as there are up to key i + offset.
bool counts_match(const Shape& shape, const Expectation& expectation, Index offset) {
  for (Index row = 0; row < std::ssize(expectation.rows); ++row) {
    const Index keys = std::clamp<Index>(row % shape.q_len + offset + 1, 0, shape.kv_len);
    if (expectation.rows[row].visible_keys != keys) return false;
  }
  return true;
}

void add_mask_spots(const Problem& problem, const Expectation& expectation, std::vector<std::string>& spots) {
  const Shape& shape = problem.shape();
  const Mask& mask = problem.mask();
  if (!mask.is_given()) return;
  const MaskTraits traits = mask.rule().traits();
  const bool causal =
      counts_match(shape, expectation, shape.kv_len - shape.q_len) || counts_match(shape, expectation, 0);
  if (traits.has_window && mask.visible(0, 0, shape.q_len - 1, 0)) {
    spots.emplace_back("a wrong window (no row reached it)");
  } else if (counts_match(shape, expectation, shape.kv_len)) {
    spots.emplace_back("an ignored mask (it hides no key)");
  } else if (causal && traits.has_parts) {
    spots.emplace_back("a wrong window or boundary (no row reached one: the mask is no more than causal here)");
  }
  if (shape.q_len == shape.kv_len && shape.q_len > 1 && (causal || traits.has_diagonal)) {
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
  if (shape.kv_len % 64 == 0) {
    spots.push_back(fmt::format("a mishandled last tile (Lk fills tiles of {})", shape.kv_len % 128 == 0 ? 128 : 64));
  }
  if (spots.empty()) return std::nullopt;
  return fmt::format("These inputs could not have shown {}.", fmt::join(spots, "; "));
}

}  // namespace attnparity::inline explain
