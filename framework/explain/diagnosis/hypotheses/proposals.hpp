#pragma once

#include "framework/explain/diagnosis/search.hpp"

// Each function offers the search every variant of one fault that could apply to its problem.
namespace attnparity::inline explain {

// mask_edges.cpp
void propose_causal_alignment(Search& search);
void propose_mask_off_by_one(Search& search);
void propose_mask_ignored(Search& search);
void propose_tail_keys_dropped(Search& search);

// indexing.cpp
void propose_mask_misindexed(Search& search);
void propose_gqa_mapping(Search& search);
void propose_layout(Search& search);

// score_terms.cpp
void propose_wrong_scale(Search& search);
void propose_softcap(Search& search);
void propose_bias(Search& search);
void propose_score_mod(Search& search);
void propose_mask_polarity(Search& search);
void propose_finite_mask_value(Search& search);
void propose_tail_keys_admitted(Search& search);
void propose_sink_count(Search& search);

// online_softmax.cpp
void propose_missed_rescale(Search& search);
void propose_split_merge(Search& search);
void propose_truncation(Search& search);
void propose_low_precision_accumulator(Search& search);

// rounded_scores.cpp
void propose_low_precision_scores(Search& search);

/// The 16-bit types in which a kernel for inputs of `dtype` may keep a number, the likelier first.
inline std::vector<DType> narrow_types(DType dtype) {
  return dtype == DType::fp16 ? std::vector{DType::fp16, DType::bf16} : std::vector{DType::bf16, DType::fp16};
}

}  // namespace attnparity::inline explain
