#include "framework/explain/diagnosis/hypotheses.hpp"

#include <algorithm>
#include <array>

#include "framework/explain/diagnosis/hypotheses/proposals.hpp"

namespace attnparity::inline explain {
namespace {

using enum Hypothesis::Kind;

constexpr auto table = std::to_array<Hypothesis>({
    // First, since once it is found, the faults that only mimic its lost mass need not be judged.
    {"truncation", formula, propose_truncation, "V = 1 on many rows"},
    {"causal-alignment", formula, propose_causal_alignment, "one-hot V with Q = 0, at another Lk - Lq"},
    {"mask-ignored", formula, propose_mask_ignored, "one-hot V with Q = 0, on longer rows"},
    {"mask-misindexed", formula, propose_mask_misindexed, "a mask and bias that differ by batch, head, query and key"},
    {"mask-polarity", formula, propose_mask_polarity, "one-hot V with Q = 0, under an asymmetric mask"},
    {"tail-keys-dropped", formula, propose_tail_keys_dropped, "an Lk that fills its tiles"},
    {"mask-off-by-one", formula, propose_mask_off_by_one, "one-hot V with Q = 0"},
    {"gqa-mapping", formula, propose_gqa_mapping, "a V that is constant within each KV head"},
    {"layout", formula, propose_layout, "the same values in another layout, with heads != length"},
    {"wrong-scale", formula, propose_wrong_scale, "one-hot V on small scores"},
    {"softcap", formula, propose_softcap, "one-hot V on scores up to 3 times the cap"},
    {"bias", formula, propose_bias, "one-hot V with Q = 0, and a bias that differs by query and key"},
    {"score-mod", formula, propose_score_mod, "the same call without the score_mod"},
    {"tail-keys-admitted", formula, propose_tail_keys_admitted, "V = 1, with an Lk that fills its tiles"},
    {"sink-count", formula, propose_sink_count, "V = 1, with another sink"},
    {"finite-mask-value", formula, propose_finite_mask_value, "a constant added to every score of a row"},
    {"low-precision-scores", tiling, propose_low_precision_scores, "a large offset shared by all keys"},
    {"missed-rescale", tiling, propose_missed_rescale, "a maximum that rises from tile to tile, then one that falls"},
    {"split-merge", tiling, propose_split_merge, "one-hot V, on splits of unequal mass"},
    {"low-precision-accumulator", tiling, propose_low_precision_accumulator, "long rows, with V of one sign"},
    {"lse-base", signature, nullptr, "Q = 0, where the LSE is ln(keys)"},
    {"empty-row-nan", signature, nullptr, "a mask under which every row sees a key"},
    {"dead-memory-read", signature, nullptr, "zeros in place of the NaN that no row sees"},
    {"unwritten-output", signature, nullptr, "an output filled beforehand with a marker"},
});

}  // namespace

std::span<const Hypothesis> hypotheses() { return table; }

const Hypothesis& hypothesis(std::string_view id) {
  return table.at(std::ranges::find(table, id, &Hypothesis::id) - table.begin());
}

}  // namespace attnparity::inline explain
