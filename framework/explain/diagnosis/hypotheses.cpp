#include "framework/explain/diagnosis/hypotheses.hpp"

#include <array>

namespace attnparity::inline explain {

std::span<const Hypothesis> hypotheses() {
  using enum Hypothesis::Stage;
  static constexpr auto table = std::to_array<Hypothesis>({
      // First, since once it is found, the faults that only mimic its lost mass need not be judged.
      {"truncation", cut, propose_truncation, "V = 1 on many rows"},
      {"causal-alignment", mask, propose_causal_alignment, "one-hot V with Q = 0, at another Lk - Lq"},
      {"sequence-diagonal", mask, propose_sequence_diagonal, "one sequence alone"},
      {"wrong-page", inputs, propose_wrong_page, "the same keys in pages that lie in order"},
      {"mask-ignored", mask, propose_mask_ignored, "one-hot V with Q = 0, on longer rows"},
      {"mask-misindexed", mask, propose_mask_misindexed, "a mask and bias that differ by batch, head, query and key"},
      {"mask-polarity", mask, propose_mask_polarity, "one-hot V with Q = 0, under an asymmetric mask"},
      {"tail-keys-dropped", tail, propose_tail_keys_dropped, "an Lk that fills its tiles"},
      {"mask-off-by-one", mask, propose_mask_off_by_one, "one-hot V with Q = 0"},
      {"sequence-bounds", inputs, propose_sequence_bounds, "one sequence alone, with no mask, and junk past its keys"},
      {"mask-shifted", mask, propose_mask_shifted, "the same call with an empty cache"},
      {"wrong-keys", keys, propose_wrong_keys, "one-hot V with Q = 0, at another length"},
      {"gqa-mapping", inputs, propose_gqa_mapping, "a V that is constant within each KV head"},
      {"descale", scores, propose_descale, "the same values, not quantised"},
      {"dropout-scale", scores, propose_dropout_scale, "V = 1, at another dropout_p"},
      {"wrong-scale", scores, propose_wrong_scale, "one-hot V on small scores"},
      {"softcap", scores, propose_softcap, "one-hot V on scores up to 3 times the cap"},
      {"bias", scores, propose_bias, "one-hot V with Q = 0, and a bias that differs by query and key"},
      {"score-mod", scores, propose_score_mod, "the same call without the score_mod"},
      {"tail-keys-admitted", mass, propose_tail_keys_admitted, "V = 1, with an Lk that fills its tiles"},
      {"sink-count", scores, propose_sink_count, "V = 1, with another sink"},
      {"finite-mask-value", mass, propose_finite_mask_value, "a constant added to every score of a row"},
      {"dead-memory-read", blanks, propose_dead_memory_read, "zeros in place of the NaN that no row sees"},
      {"layout", inputs, propose_layout, "the same values in another layout, with heads != length"},
      {"empty-row-nan", blanks, propose_empty_first_tile, "a mask under which every row sees its first key"},
      {"finite-mask-value", blanks, propose_finite_first_maximum, "a constant added to every score of a row"},
      {"overflow", blanks, propose_overflow, "smaller inputs"},
      {"unwritten-output", blanks, propose_unwritten_output, "an output filled beforehand with a marker"},
      {"low-precision-scores", tiling, propose_low_precision_scores, "a large offset shared by all keys"},
      {"low-precision-weights", tiling, propose_low_precision_weights, "the same values, not quantised"},
      {"missed-rescale", tiling, propose_missed_rescale, "a maximum that rises from tile to tile, then one that falls"},
      {"split-merge", tiling, propose_split_merge, "one-hot V, on splits of unequal mass"},
      {"low-precision-accumulator", tiling, propose_low_precision_accumulator, "long rows, with V of one sign"},
      {"lse-base", lse, propose_lse_base, "Q = 0, where the LSE is ln(keys)"},
      {"sink-count", lse, propose_lse_sink, "another sink"},
      {"lse-offset", lse, propose_lse_offset, "a constant added to every score of a row"},
  });
  return table;
}

}  // namespace attnparity::inline explain
