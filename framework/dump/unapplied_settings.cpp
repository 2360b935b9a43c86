#include "framework/dump/unapplied_settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "framework/core/words.hpp"
#include "framework/dump/bystanders.hpp"
#include "framework/dump/visible_pairs.hpp"
#include "framework/numeric/rounding.hpp"

namespace attnparity {
namespace {

using Values = std::vector<double>;

bool all_are(const Values& values, double wanted) { return std::ranges::count(values, wanted) == std::ssize(values); }

/// A number may have been saved in fp32.
bool is_near(double a, double b) { return std::abs(a - b) <= fp32_format.epsilon * std::abs(b); }

/// Whether no query sees a key more than `left` before its diagonal or `right` after it, on one of the two diagonals.
/// A negative distance is open.
bool keeps_within(const Problem& problem, double left, double right) {
  const Shape& shape = problem.shape();
  const auto bound = [&](double distance) { return distance < 0 ? infinity : distance; };
  if (std::min(bound(left), bound(right)) >= std::max(shape.q_len, shape.kv_len) - 1) return true;
  return std::ranges::any_of(std::set<Index>{0, shape.kv_len - shape.q_len}, [&](Index offset) {
    return holds_where_visible(problem.mask(), false, [&](Index, Index, Index q_idx, Index kv_idx) {
      return q_idx + offset - kv_idx <= bound(left) && kv_idx - q_idx - offset <= bound(right);
    });
  });
}

// Each of these says whether applying the setting would change nothing.

bool is_off(const Values& values, const SettingContext& /*context*/) { return all_are(values, 0); }
bool is_one(const Values& values, const SettingContext& /*context*/) {
  return all_are(values, 1) || all_are(values, 0);
}
bool is_on(const Values& values, const SettingContext& context) {
  return all_are(values, 1) || context.applied.scale.has_value();
}

bool agrees_on_causal(const Values& values, const SettingContext& context) {
  if (context.given.causal) return true;
  if (all_are(values, 0)) return !context.applied.causal && !context.applied.causal_without_alignment;
  return keeps_within(context.problem, -1, 0);
}

bool agrees_on_mask(const Values& values, const SettingContext& context) {
  return all_are(values, 0) || keeps_within(context.problem, -1, 0);
}

bool agrees_on_scale(const Values& values, const SettingContext& context) {
  return context.given.scale ||
         std::ranges::all_of(values, [&](double x) { return x == 0 || is_near(x, context.problem.scale()); });
}

bool agrees_on_scalar(const Values& values, const SettingContext& context) {
  return agrees_on_scale({values[0] == 0 ? 0 : 1 / std::sqrt(values[0])}, context);
}

bool agrees_on_softcap(const Values& values, const SettingContext& context) {
  const double applied = context.problem.terms().softcap.value_or(0);
  return context.given.softcap || std::ranges::all_of(values, [&](double x) { return is_near(x, applied); });
}

bool agrees_on_alibi(const Values& values, const SettingContext& context) {
  const ScoreTerms& terms = context.problem.terms();
  return all_are(values, 0) || (values == Values{1} && (terms.alibi_slopes || terms.bias));
}

/// Libraries differ on whether one number counts the query's own key. A mask that hides a key has settled that.
bool agrees_on_window(const Values& values, const SettingContext& context) {
  if (values.size() == 2) return keeps_within(context.problem, values[0], values[1]);
  const double size = values[0];
  const bool is_settled = size < context.problem.shape().kv_len - 1;
  const double distance = is_settled ? size : size - 1;
  return values.size() == 1 && (size <= 0 || keeps_within(context.problem, distance, distance));
}

bool agrees_on_left(const Values& values, const SettingContext& context) {
  return keeps_within(context.problem, values[0], -1);
}

bool agrees_on_right(const Values& values, const SettingContext& context) {
  return keeps_within(context.problem, -1, values[0]);
}

bool agrees_on_chunk(const Values& values, const SettingContext& context) {
  const Shape& shape = context.problem.shape();
  if (!(values[0] >= 1 && values[0] < shape.kv_len)) return true;
  const auto size = static_cast<Index>(values[0]);
  return holds_where_visible(context.problem.mask(), false, [&](Index, Index, Index q_idx, Index kv_idx) {
    return (q_idx + shape.kv_len - shape.q_len) / size == kv_idx / size;
  });
}

bool agrees_on_lengths(const Values& values, const SettingContext& context) {
  return keeps_within_lengths(context.problem, values, true);
}

bool agrees_on_key_lengths(const Values& values, const SettingContext& context) {
  return keeps_within_lengths(context.problem, values, false);
}

struct Setting {
  std::string_view names;  ///< Those of PyTorch, FlashAttention, FlashInfer, vLLM, JAX, cuDNN and transformers.
  bool (*changes_nothing)(const Values&, const SettingContext&);
  std::string_view how_to_apply;  ///< Empty if it cannot be.
};

constexpr std::string_view by_expression = "State it with --mask EXPR";

constexpr std::array settings{
    Setting{"causal is_causal iscausal use_causal_mask causal_mask causal_attention", agrees_on_causal,
            "Give --causal top-left or --causal bottom-right"},
    Setting{"mask attn_mask attention_mask mask_mod mask_function block_mask mask_type attn_mask_type custom_mask_type "
            "custom_mask mask_mode attn_bias",
            agrees_on_mask, by_expression},
    Setting{"scale softmax_scale sm_scale scaling scale_factor attn_scale attention_scale qk_scale "
            "attention_multiplier",
            agrees_on_scale, "Give --scale X"},
    Setting{"query_pre_attn_scalar", agrees_on_scalar, "Give --scale X"},
    Setting{"scale_attn_weights", is_on, "Give --scale X"},
    Setting{"softcap soft_cap logit_softcap logits_soft_cap logit_cap attn_logit_softcapping attn_logits_soft_cap "
            "softcapping",
            agrees_on_softcap, "Give --softcap X"},
    Setting{"window window_size sliding_window sliding_window_size sliding_window_length local_window_size "
            "local_window attention_window attention_window_size",
            agrees_on_window, by_expression},
    Setting{"window_left window_size_left left_window left_window_size", agrees_on_left, by_expression},
    Setting{"window_right window_size_right right_window right_window_size", agrees_on_right, by_expression},
    Setting{"attention_chunk attention_chunk_size", agrees_on_chunk, by_expression},
    Setting{"alibi use_alibi alibi_slopes alibi_slope slopes", agrees_on_alibi, "Save the slopes as alibi_slopes"},
    Setting{"sinks sink attn_sink attention_sinks s_aux learnable_sink softmax_offset", is_off,
            "Save a score for each head as sinks"},
    Setting{"seq_lens seqlens lengths seqlens_q seq_lens_q q_lens query_lens seqused_q query_seq_lengths cu_seqlens "
            "cu_seqlens_q qo_indptr query_start_loc",
            agrees_on_lengths, by_expression},
    Setting{"cache_seqlens seqlens_k seq_lens_k seq_lens_kv seqused_k kv_lens kv_lengths key_lengths context_lens "
            "key_value_seq_lengths cu_seqlens_k kv_indptr",
            agrees_on_key_lengths, by_expression},
    Setting{"cache_leftpad leftpad_k prefix_length prefix_len num_sink_tokens sink_size sink_token_length", is_off,
            by_expression},
    Setting{"q_descale k_descale v_descale descale_q descale_k descale_v q_scale k_scale v_scale", is_one, ""},
    Setting{"dropout dropout_p attention_dropout p_dropout dropout_mask score_mod block_table block_tables page_table "
            "cache_batch_idx rotary_cos rotary_sin scale_attn_by_inverse_layer_idx",
            is_off, ""},
};

/// By the last part of the name that is not the number of an item.
const Setting* find_setting(const std::string& name) {
  static const auto by_name = [] {
    std::map<std::string, const Setting*> table;
    for (const Setting& setting : settings) {
      for (const std::string& spelling : split(setting.names, ' ')) table[spelling] = &setting;
    }
    return table;
  }();
  const std::string stem = lower_case(name.substr(0, name.find_last_not_of("0123456789.") + 1));
  const auto found = by_name.find(stem.substr(stem.rfind('.') + 1));
  return found == by_name.end() || names_another_step(name) ? nullptr : found->second;
}

bool keeps_within_sequences(const Problem& problem, const Values& lengths) {
  Values ends(lengths.size());
  std::partial_sum(lengths.begin(), lengths.end(), ends.begin());
  if (ends.back() != problem.shape().kv_len || ends.back() != problem.shape().q_len) return false;
  return holds_where_visible(problem.mask(), false, [&](Index, Index, Index q_idx, Index kv_idx) {
    return std::ranges::upper_bound(ends, q_idx) == std::ranges::upper_bound(ends, kv_idx);
  });
}

}  // namespace

Numbers numbers_in(const std::string& text) {
  static const std::map<std::string, double> words{{"", 0},       {"none", 0},     {"null", 0},
                                                   {"false", 0},  {"no_mask", 0},  {"true", 1},
                                                   {"causal", 1}, {"top-left", 1}, {"bottom-right", 1}};
  std::string bare = lower_case(text);
  std::erase_if(bare, [](char letter) { return std::string_view("()[]").find(letter) != std::string_view::npos; });
  Values values;
  for (const std::string& item : split(bare, ',')) {
    double& value = values.emplace_back(words.contains(item) ? words.at(item) : 0);
    const char* end = item.data() + item.size();
    if (!words.contains(item) && std::from_chars(item.data(), end, value).ptr != end) return std::nullopt;
  }
  return values;
}

bool changes_the_maths(const std::string& name) { return find_setting(name) != nullptr; }

std::optional<Unread> unapplied_setting(const LayerReader& reader, const std::string& name, const Numbers& value,
                                        const SettingContext& context) {
  const Setting* setting = find_setting(name);
  if (setting == nullptr || (value && (value->empty() || setting->changes_nothing(*value, context))))
    return std::nullopt;
  if (setting->changes_nothing == agrees_on_mask && context.given.mask) return std::nullopt;
  const std::string ignore = fmt::format("--ignore {}", reader.name_in_any_layer(name));
  return Unread{Unread::Kind::setting, "", "is a setting that changes attention, and it was not applied",
                setting->how_to_apply.empty()
                    ? fmt::format("It cannot be. If the call did not use it, give {}.", ignore)
                    : fmt::format("{}, or give {}.", setting->how_to_apply, ignore)};
}

bool keeps_within_lengths(const Problem& problem, Values lengths, bool may_be_of_queries) {
  const Shape& shape = problem.shape();
  if (lengths.size() > 1 && std::ssize(lengths) != shape.batch && lengths[0] == 0 && std::ranges::is_sorted(lengths)) {
    std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
    lengths.erase(lengths.begin());
  }
  if (all_are(lengths, shape.kv_len) || (may_be_of_queries && all_are(lengths, shape.q_len))) return true;
  if (lengths.size() == 1) lengths.resize(shape.batch, lengths[0]);
  if (std::ssize(lengths) != shape.batch) return shape.batch == 1 && keeps_within_sequences(problem, lengths);
  // Padding lies after the keys in use, or before them.
  return std::ranges::any_of(std::array{true, false}, [&](bool after) {
    return holds_where_visible(problem.mask(), false, [&](Index b, Index, Index, Index kv_idx) {
      return (after ? kv_idx : shape.kv_len - 1 - kv_idx) < lengths[b];
    });
  });
}

}  // namespace attnparity
