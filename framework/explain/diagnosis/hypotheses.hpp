#pragma once

#include <span>
#include <string_view>

namespace attnparity::inline explain {

class Search;

/// A kind of fault that diagnosis can name.
struct Hypothesis {
  /// What it changes. Two faults are applied in this order.
  enum class Stage { inputs, mask, tail, keys, scores, mass, tiling, cut, blanks, lse };

  std::string_view id;
  Stage stage;
  /// Fits the parameters, and offers each variant that could apply, with the sentence that describes it.
  void (*propose)(Search&);
  std::string_view probe;  ///< The input that sets it apart from other causes.

  bool is_about_keys() const { return stage >= Stage::mask && stage <= Stage::keys; }
};

/// Of two that fit equally well, the earlier is named first.
std::span<const Hypothesis> hypotheses();

using Proposal = void(Search&);
Proposal propose_causal_alignment, propose_mask_off_by_one, propose_mask_shifted, propose_mask_ignored,
    propose_mask_polarity, propose_tail_keys_dropped, propose_wrong_keys;  // masks.cpp
Proposal propose_mask_misindexed, propose_gqa_mapping, propose_layout;     // indexing.cpp
Proposal propose_wrong_scale, propose_softcap, propose_bias, propose_score_mod, propose_finite_mask_value,
    propose_tail_keys_admitted, propose_sink_count;  // score_terms.cpp
Proposal propose_missed_rescale, propose_split_merge, propose_truncation, propose_low_precision_weights,
    propose_low_precision_accumulator;                            // online_softmax.cpp
Proposal propose_wrong_page;                                      // pages.cpp
Proposal propose_sequence_diagonal, propose_sequence_bounds;      // sequences.cpp
Proposal propose_descale, propose_dropout_scale;                  // factors.cpp
Proposal propose_low_precision_scores;                            // rounded_scores.cpp
Proposal propose_lse_base, propose_lse_sink, propose_lse_offset;  // lse.cpp
Proposal propose_dead_memory_read, propose_empty_first_tile, propose_finite_first_maximum, propose_overflow,
    propose_unwritten_output;  // blanks.cpp

}  // namespace attnparity::inline explain
