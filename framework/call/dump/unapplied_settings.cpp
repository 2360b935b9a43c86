#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/common_names.hpp"
#include "framework/call/dump/suspect.hpp"
#include "framework/call/dump/visible_pairs.hpp"

namespace attnparity::inline call {
namespace {

using Values = std::vector<double>;

// What numbers_in() makes of an alignment; 1 is causal with either.
constexpr double top_left = 2;
constexpr double bottom_right = 3;

bool all_are(const Values& values, double wanted) { return std::ranges::count(values, wanted) == std::ssize(values); }

/// A number may have been saved in fp32.
bool is_near(double a, double b) { return std::abs(a - b) <= fp32_format.epsilon * std::abs(b); }

/// Whether no query sees a key more than `left` before its diagonal or `right` after it, on one of the two diagonals.
/// A negative distance is open.
bool keeps_within(const Problem& problem, double left, double right) {
  const Shape& shape = problem.shape();
  const auto bound = [&](double distance) { return distance < 0 ? infinity : distance; };
  if (std::min(bound(left), bound(right)) >= std::max(shape.q_len, shape.kv_len) - 1) return true;
  return std::ranges::any_of(std::array{Alignment::top_left, Alignment::bottom_right}, [&](Alignment alignment) {
    const MaskShape pairs = shape.mask_shape();
    return holds_where_visible(problem.mask(), {}, [&](Index b, Index, Index q_idx, Index kv_idx) {
      const Index ahead = kv_idx - q_idx - pairs.diagonal(b, alignment);
      return -ahead <= bound(left) && ahead <= bound(right);
    });
  });
}

// Each of these says whether applying the setting would change nothing.

bool is_off(const Values& values, const Suspect& /*suspect*/) { return all_are(values, 0); }
bool is_one(const Values& values, const Suspect& /*suspect*/) { return all_are(values, 1) || all_are(values, 0); }
bool is_on(const Values& values, const Suspect& suspect) {
  return all_are(values, 1) || suspect.applied.terms.scale.has_value();
}

bool agrees_on_causal(const Values& values, const Suspect& suspect) {
  if (suspect.given.causal) return true;
  if (all_are(values, 0)) return !suspect.applied.causal && !suspect.applied.causal_without_alignment;
  const Shape& shape = suspect.call.problem.shape();
  const double other = suspect.applied.causal == Alignment::top_left ? bottom_right : top_left;
  if (suspect.applied.causal && shape.mask_shape().diagonals_differ() && all_are(values, other)) return false;
  return keeps_within(suspect.call.problem, -1, 0);
}

bool agrees_on_mask(const Values& values, const Suspect& suspect) {
  return all_are(values, 0) || keeps_within(suspect.call.problem, -1, 0);
}

bool agrees_on_scale(const Values& values, const Suspect& suspect) {
  return suspect.given.terms.scale ||
         std::ranges::all_of(values, [&](double x) { return x == 0 || is_near(x, suspect.call.problem.scale()); });
}

bool agrees_on_scalar(const Values& values, const Suspect& suspect) {
  return agrees_on_scale({values[0] == 0 ? 0 : 1 / std::sqrt(values[0])}, suspect);
}

bool agrees_on_scale_in_base_2(const Values& values, const Suspect& suspect) {
  return agrees_on_scale({values[0] * std::numbers::ln2}, suspect);
}

bool starts_at_zero(const Values& values, const Suspect& /*suspect*/) { return std::ranges::min(values) <= 0; }

bool agrees_on_softcap(const Values& values, const Suspect& suspect) {
  const double applied = suspect.call.problem.terms().softcap.value_or(0);
  return suspect.given.terms.softcap || std::ranges::all_of(values, [&](double x) { return is_near(x, applied); });
}

bool agrees_on_alibi(const Values& values, const Suspect& suspect) {
  const ScoreTerms& terms = suspect.call.problem.terms();
  return all_are(values, 0) || (values == Values{1} && (terms.alibi_slopes || terms.bias));
}

/// Libraries differ on whether one number counts the query's own key. A mask that hides a key has settled that.
bool agrees_on_window(const Values& values, const Suspect& suspect) {
  if (values.size() == 2) return keeps_within(suspect.call.problem, values[0], values[1]);
  const double size = values[0];
  // One side of a pair whose other is None.
  if (suspect.name.ends_with(".0")) return keeps_within(suspect.call.problem, size, -1);
  if (suspect.name.ends_with(".1")) return keeps_within(suspect.call.problem, -1, size);
  const bool is_settled = size < suspect.call.problem.shape().kv_len - 1;
  const double distance = is_settled ? size : size - 1;
  return values.size() == 1 && (size <= 0 || keeps_within(suspect.call.problem, distance, distance));
}

bool agrees_on_left(const Values& values, const Suspect& suspect) {
  return keeps_within(suspect.call.problem, values[0], -1);
}

bool agrees_on_right(const Values& values, const Suspect& suspect) {
  return keeps_within(suspect.call.problem, -1, values[0]);
}

bool agrees_on_chunk(const Values& values, const Suspect& suspect) {
  const Shape& shape = suspect.call.problem.shape();
  if (!(values[0] >= 1 && values[0] < shape.kv_len)) return true;
  const auto size = static_cast<Index>(values[0]);
  return holds_where_visible(suspect.call.problem.mask(), {}, [&](Index b, Index, Index q_idx, Index kv_idx) {
    return (q_idx + shape.keys(b) - shape.queries(b)) / size == kv_idx / size;
  });
}

bool agrees_on_lengths(const Values& values, const Suspect& suspect) {
  return keeps_within_lengths(suspect.call.problem, values);
}

bool agrees_on_queries(const Values& values, const Suspect& suspect) {
  if (suspect.call.problem.stored().storage.cu_seqlens_q) return is_of_queries(suspect.call.problem.shape(), values);
  const double q_len = suspect.call.problem.shape().q_len;
  const bool rises_evenly = values.size() > 1 && std::ranges::adjacent_find(values, [&](double a, double b) {
                                                   return b - a != q_len;
                                                 }) == values.end();
  return all_are(values, q_len) || rises_evenly || agrees_on_lengths(values, suspect);
}

bool agrees_on_descale(const Values& values, const Suspect& suspect) {
  return is_one(values, suspect) || std::ranges::any_of(operand_fields, [&](const OperandField& field) {
           if (!has_word(suspect.name, {field.name})) return false;
           const std::optional<Tensor>& applied = suspect.call.problem.stored().storage.*field.descale;
           const auto is_said = [&](double x) { return is_near(x, values[0]); };
           return suspect.given.storage.*field.descale ||
                  (applied && all_are(values, values[0]) && std::ranges::all_of(applied->values(), is_said));
         });
}

bool agrees_on_dropout(const Values& values, const Suspect& suspect) {
  const std::optional<Dropout>& applied = suspect.call.problem.dropout();
  return suspect.given.dropout_p || is_off(values, suspect) || (applied && is_near(values[0], applied->p));
}

/// Each sequence has the cache of its own number.
bool counts_up(const Values& values, const Suspect& /*suspect*/) {
  return values[0] == 0 &&
         std::ranges::adjacent_find(values, [](double a, double b) { return b != a + 1; }) == values.end();
}

bool is_negative(const Values& values, const Suspect& /*suspect*/) { return std::ranges::max(values) < 0; }

/// vLLM's 1 is a descale for each tensor, and its 0 ignores them.
bool agrees_on_quantisation(const Values& values, const Suspect& suspect) {
  return all_are(values, 1) || (all_are(values, 0) && !suspect.call.problem.stored().storage.k_descale);
}

/// Only the two words of ours say anything: to others it is a number of bytes.
bool agrees_on_alignment(const Values& values, const Suspect& suspect) {
  const Shape& shape = suspect.call.problem.shape();
  const CallSettings& applied = suspect.applied;
  return values != Values{bottom_right} || !shape.mask_shape().diagonals_differ() || suspect.given.causal ||
         suspect.given.alignment || applied.causal == Alignment::bottom_right || (!applied.causal && !applied.window);
}

// Each of these says whether a setting changes nothing, whatever it holds.

bool mask_is_given(const Suspect& suspect) { return suspect.given.mask.has_value(); }
bool score_mod_is_given(const Suspect& suspect) { return suspect.given.score_mod.has_value(); }

/// Queries that come after earlier keys are not where the file's `is_causal` puts them.
bool offset_is_moot(const Suspect& suspect) {
  const Shape& shape = suspect.call.problem.shape();
  return suspect.given.causal || suspect.applied.causal != Alignment::top_left ||
         (shape.lengths ? !shape.mask_shape().diagonals_differ() : shape.q_len >= shape.kv_len);
}

struct Setting {
  std::string_view names;  ///< Ours, with their common spellings, and those of kernel libraries and transformers.
  bool (*changes_nothing)(const Values&, const Suspect&);
  std::string_view how_to_apply;  ///< Empty if it cannot be.
  bool (*is_moot)(const Suspect&) = nullptr;
};

constexpr std::string_view by_expression = "state it with --mask EXPR";

constexpr std::string_view by_window = "give --window LEFT,RIGHT, or state it with --mask EXPR";

constexpr std::array settings{
    Setting{"causal is_causal use_causal_mask causal_mask causal_attention", agrees_on_causal,
            "give --causal top-left or --causal bottom-right"},
    Setting{"mask bias mask_mod mask_fn mask_function block_mask mask_type attn_mask_type custom_mask_type custom_mask "
            "mask_mode",
            agrees_on_mask, by_expression, mask_is_given},
    Setting{"scale scale_factor attn_scale attention_scale qk_scale attention_multiplier bmm1_scale", agrees_on_scale,
            "give --scale X"},
    Setting{"scale_log2 softmax_scale_log2", agrees_on_scale_in_base_2, "give --scale X"},
    Setting{"q_offset query_offset q_start start_pos seqlen_offset seqlen_offsets past_length past_len "
            "past_key_values_length num_computed_tokens cache_position positions position_ids",
            starts_at_zero, "give --causal bottom-right, or state it with --mask EXPR", offset_is_moot},
    Setting{"query_pre_attn_scalar", agrees_on_scalar, "give --scale X"},
    Setting{"scale_attn_weights", is_on, "give --scale X"},
    Setting{"softcap logit_cap attn_logits_soft_cap softcapping", agrees_on_softcap, "give --softcap X"},
    Setting{"window window_size sliding_window sliding_window_size sliding_window_length local_window_size "
            "local_window attention_window attention_window_size swa_window swa",
            agrees_on_window, by_window},
    Setting{"window_left window_size_left left_window left_window_size", agrees_on_left, by_window},
    Setting{"window_right window_size_right right_window right_window_size", agrees_on_right, by_window},
    Setting{"attention_chunk attention_chunk_size", agrees_on_chunk, by_expression},
    Setting{"alibi use_alibi alibi_slopes slopes", agrees_on_alibi, "save the slopes as alibi_slopes"},
    Setting{"sinks sink_logits learnable_sink softmax_offset", is_off, "save a score for each head as sinks"},
    Setting{"seqlens_q q_lens query_lens seqused_q query_seq_lengths cu_seqlens_q qo_indptr query_start_loc",
            agrees_on_queries, by_expression},
    Setting{"seqlens lengths cu_seqlens cu_seqlens_k cache_seqlens cache_len seqlen_k seqlens_k seqlens_kv seqused_k "
            "kv_len kv_lens kv_lengths key_lengths context_len context_lens valid_len valid_lens doc_lens "
            "key_value_seq_lengths kv_indptr",
            agrees_on_lengths, "--name it kv_lengths, or state it with --mask EXPR"},
    Setting{"cache_leftpad leftpad_k prefix_length prefix_len num_sink_tokens sink_size sink_token_length", is_off,
            by_expression},
    Setting{"topk_indices topk_idx sparse_indices block_indices kv_indices kv_num_blocks sparse_mask block_sparse_mask",
            is_off, by_expression},
    Setting{
        "q_descale k_descale v_descale descale_q descale_k descale_v q_scale k_scale v_scale scale_q scale_k scale_v",
        agrees_on_descale, "give --q-descale, --k-descale or --v-descale, or --name it so"},
    Setting{"kv_quant_mode", agrees_on_quantisation, ""},
    Setting{"cp_world_size", is_one, ""},
    Setting{"chunk_lookback", is_negative, by_expression},
    Setting{"cache_batch_idx", counts_up, "save the cache in the order of the sequences"},
    Setting{"dropout_p p_dropout", agrees_on_dropout, "give --dropout-p X, and save dropout_mask"},
    Setting{"score_mod", is_off, "give --score-mod EXPR", score_mod_is_given},
    Setting{"alignment", agrees_on_alignment, "give --alignment top-left or --alignment bottom-right"},
    Setting{"dropout_mask block_table block_tables page_table paged_kv_indices rotary_cos rotary_sin pos_encoding_mode "
            "qv cu_seqlens_k_new mm_prefix_range k_scale_cache v_scale_cache scale_attn_by_inverse_layer_idx",
            is_off, ""},
};

/// By the last part of the name that is not the number of an item, in snake or camel case.
const Setting* find_setting(const std::string& name) {
  const auto letters = [](const std::string& spelling) {
    std::string bare = lower_case(last_part(without_item_numbers(spelling)));
    std::erase(bare, '_');
    return bare;
  };
  static const auto by_letters = [&] {
    std::map<std::string, const Setting*> table;
    for (const Setting& setting : settings) {
      for (const std::string& word : split(setting.names, ' ')) {
        for (const std::string& spelling : spellings_of(word)) table[letters(spelling)] = &setting;
      }
    }
    return table;
  }();
  const auto found = by_letters.find(letters(name));
  return found == by_letters.end() || names_another_step(name) ? nullptr : found->second;
}

/// Beside quantised operands, any scale may be theirs or the output's.
const Setting* find_setting(const std::string& name, const Suspect& suspect) {
  const Setting* known = find_setting(name);
  const bool may_descale = is_scaled(suspect.call.problem.stored()) && !names_another_step(name) &&
                           has_word(name, {"scale", "scales", "descale", "descales"});
  return known == nullptr && may_descale ? find_setting("k_descale") : known;
}

}  // namespace

Numbers numbers_in(const std::string& text) {
  static const std::map<std::string, double> words{{"", 0},
                                                   {"none", 0},
                                                   {"null", 0},
                                                   {"false", 0},
                                                   {"no_mask", 0},
                                                   {"true", 1},
                                                   {"causal", 1},
                                                   {"top-left", top_left},
                                                   {"bottom-right", bottom_right}};
  Values values;
  for (const std::string& item : items_of_list(text)) {
    const std::optional<double> value = words.contains(item) ? words.at(item) : to_number<double>(item);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

bool is_setting(const Suspect& suspect) { return find_setting(suspect.name, suspect) != nullptr; }

std::optional<Unread> unapplied_setting(const Suspect& suspect, const Numbers& value, const std::string& meaning) {
  const Setting* setting = find_setting(meaning.empty() ? suspect.name : meaning, suspect);
  if (setting == nullptr || (setting->is_moot != nullptr && setting->is_moot(suspect))) return std::nullopt;
  if (!value && setting->changes_nothing == agrees_on_alignment) return std::nullopt;
  if (value && (value->empty() || setting->changes_nothing(*value, suspect))) return std::nullopt;
  return suspect.item(Unread::Kind::setting, "is a setting that changes attention, and it was not applied",
                      setting->how_to_apply.empty() ? "" : fmt::format("To apply it, {}", setting->how_to_apply));
}

}  // namespace attnparity::inline call
