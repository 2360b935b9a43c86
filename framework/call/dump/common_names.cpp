#include "framework/call/dump/common_names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/layers.hpp"
#include "framework/call/dump/settings.hpp"

namespace attnparity::inline call {
namespace {

using Spellings = std::map<std::string, std::string>;

/// Each of our words, and its other spellings. A gradient's spellings are made from these.
const Spellings& spellings_by_word() {
  static const Spellings spellings{
      {"q", "query queries query_states query_layer xq"},
      {"k", "key keys key_states key_layer xk"},
      {"v", "value values value_states value_layer xv"},
      {"out", "o output outputs attn_out attn_output attention_out attention_output context_layer"},
      {"lse", "softmax_lse logsumexp"},
      {"dout", "do d_out doutput"},
      {"dq", "dquery"},
      {"dk", "dkey"},
      {"dv", "dvalue"},
      {"dbias", "dattn_bias"},
      {"dsinks", "dsink"},
      {"mask", "attn_mask attention_mask"},
      {"bias", "attn_bias attention_bias position_bias"},
      {"sinks", "sink attn_sink attention_sinks s_aux learnable_sink"},
      {"alibi_slopes", "alibi_slope"},
      {"key_padding_mask", "padding_mask"},
      {"cu_seqlens", "cu_seq_lens"},
      {"cu_seqlens_q", "cu_seq_lens_q cu_seq_q"},
      {"cu_seqlens_k", "cu_seq_lens_k cu_seq_k cu_seqlens_kv"},
      {"scale", "softmax_scale sm_scale scaling"},
      {"softcap", "logit_softcap logits_soft_cap attn_logit_softcapping"},
      {"is_causal", "iscausal"},
      {"causal", "causal"},
      {"dropout_p", "dropout attention_dropout"}};
  return spellings;
}

/// These keep their names, as each says which library's call it is. They are found in a group too.
constexpr std::string_view plain_keywords =
    "block_table block_tables page_table kv_lengths cache_seqlens seqused_k q_descale k_descale v_descale q_scale "
    "k_scale v_scale dropout_mask k_cache v_cache key_cache value_cache max_seqlen_q max_seqlen_k window_size "
    "window_left paged_kv_cache qo_indptr kv_indptr paged_kv_indptr paged_kv_indices paged_kv_last_page_len";

std::optional<std::string> word_for(const std::string& spelling) {
  static const Spellings words = [] {
    Spellings table{{"grads.0", "dq"}, {"grads.1", "dk"}, {"grads.2", "dv"}, {"grad_output.0", "dout"}};
    for (const auto& [word, others] : spellings_by_word()) {
      for (const std::string& other : split(fmt::format("{} {}", word, others), ' ')) {
        table[other] = word;
        if (!spellings_by_word().contains("d" + word)) continue;
        for (const auto& gradient :
             {"grad_" + other, "grad." + other, "grads." + other, other + "_grad", other + ".grad"}) {
          table[gradient] = "d" + word;
        }
      }
    }
    for (const std::string& keyword : split(plain_keywords, ' ')) table[keyword] = keyword;
    return table;
  }();
  const auto found = words.find(lower_case(spelling));
  return found == words.end() ? std::nullopt : std::optional(found->second);
}

/// Our name for one that begins with these dotted parts, if it begins with a word. Only a result has parts after it.
std::optional<std::string> name_from(std::span<const std::string> parts) {
  for (const std::size_t length : {2, 1}) {  // "out.grad" is a gradient, not the output of a backend.
    if (length > parts.size()) continue;
    std::optional<std::string> name = word_for(fmt::format("{}", fmt::join(parts.first(length), ".")));
    if (!name || (length < parts.size() && !split_result_name(*name))) continue;
    for (const std::string& part : parts.subspan(length)) *name += "." + part;
    return name;
  }
  return std::nullopt;
}

/// A key under which people group tensors, as in {"inputs": {"q": q}}. It is no layer.
bool is_group(const std::string& part) {
  static const std::set<std::string> groups{"input",   "inputs",  "args",  "kwargs",   "config",
                                            "tensors", "outputs", "grads", "gradients"};
  return groups.contains(part);
}

bool has_fields(const Dump& dump, const std::string& name) {
  const auto next = dump.tensors.lower_bound(name + '.');
  return next != dump.tensors.end() && next->first.starts_with(name + '.');
}

/// Of a model that was saved beside the call: a part of a torch.nn.Module, a weight, or the bias that goes with one.
bool is_part_of_a_model(const Dump& dump, const std::string& saved) {
  constexpr std::string_view bias = ".bias";
  return split_name(saved, {"_modules", "_parameters"}) || saved.ends_with(".weight") ||
         (saved.ends_with(bias) && dump.tensors.contains(saved.substr(0, saved.size() - bias.size()) + ".weight"));
}

/// Whether the value `saved` is not the `name` that it spells, and must not be taken for one: the k of top-k, the path
/// of an output, the object whose fields hold the results.
bool only_shares_a_word(const Dump& dump, const std::string& saved, const std::string& name) {
  if (is_part_of_a_model(dump, saved)) return true;
  // In a model's config, a plain `dropout` is that of the residual stream.
  if (saved.ends_with(".dropout") && has_word(saved, {"config", "cfg", "args", "hparams"})) return true;
  if (!split_name(name, {"q", "k", "v", "out", "lse", "dout", "dq", "dk", "dv"}) || names_a_setting(name)) return false;
  const StoredTensor& value = dump.tensors.at(saved);
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr ? tensor->rank() > 0 : std::get<Unreadable>(value).is_tensor) return false;
  return saved != name || saved.find('.') != std::string::npos || (name == "out" && has_fields(dump, saved));
}

/// `attention_bias=False` in a model's config is a switch of its projections, and no term of the scores.
bool is_switch(const StoredTensor& value, const std::string& name) {
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr && tensor->rank() == 0 && !is_float(tensor->dtype()) &&
         split_name(name, {"mask", "bias", "sinks", "alibi_slopes", "key_padding_mask"});
}

/// Where in `name` the rename's whole dotted parts begin.
std::size_t place_of(const Rename& rename, const std::string& name) {
  return fmt::format(".{}.", name).find(fmt::format(".{}.", rename.saved));
}

struct Claim {
  enum class Ground { renamed, already_named, common_name };
  Ground ground;
  std::string saved;

  auto operator<=>(const Claim&) const = default;
};

/// By the name that they claim. What claims none is added to `dump.skipped`.
std::map<std::string, std::set<Claim>> gather_claims(Dump& dump, const std::vector<Rename>& renames) {
  std::map<std::string, std::set<Claim>> claims;
  for (const auto& entry : dump.tensors) {
    const std::string& saved = entry.first;
    bool renamed = false;
    for (const Rename& rename : renames) {
      if (!applies_to(rename, saved)) continue;
      renamed = true;
      claims[std::string(saved).replace(place_of(rename, saved), rename.saved.size(), rename.name)].insert(
          {Claim::Ground::renamed, saved});
    }
    if (renamed) continue;
    std::string name = common_name(saved);
    if (is_switch(entry.second, name)) name = saved;
    if (only_shares_a_word(dump, saved, name)) {
      dump.skipped.push_back(saved);
      continue;
    }
    claims[name].insert({name == saved ? Claim::Ground::already_named : Claim::Ground::common_name, saved});
  }
  return claims;
}

bool hold_the_same(const Dump& dump, const std::string& a, const std::string& b) {
  const Tensor* first = dump.find(a);
  const Tensor* second = dump.find(b);
  return first != nullptr && second != nullptr && bit_identical(*first, *second);
}

}  // namespace

std::vector<std::string> spellings_of(const std::string& word) {
  const auto others = spellings_by_word().find(word);
  return split(others == spellings_by_word().end() ? word : fmt::format("{} {}", word, others->second), ' ');
}

std::string common_name(const std::string& saved) {
  constexpr std::ptrdiff_t most_dots = 64;
  if (std::ranges::count(saved, '.') > most_dots) return saved;
  const std::vector<std::string> parts = split(saved, '.');
  std::string prefix;
  for (std::span rest(parts); !rest.empty(); rest = rest.subspan(1)) {
    const auto own = name_from(rest);
    const auto grouped = is_group(rest[0]) ? name_from(rest.subspan(1)) : std::nullopt;
    if (grouped && (!own || own->starts_with("out"))) return prefix + *grouped;
    // The fields of a result: output.out, output.lse.
    const auto field = own && own->starts_with("out.") ? name_from(rest.subspan(1)) : std::nullopt;
    if (field == "lse" || (field == "out" && rest.size() == 2)) return prefix + *field;
    if (own) return prefix + *own;
    prefix += rest[0] + ".";
  }
  return saved;
}

Rename parse_rename(const std::string& text) {
  const std::vector<std::string> sides = split(text, '=');
  if (sides.size() == 2 && !sides[0].empty() && !sides[1].empty()) return {sides[0], sides[1]};
  throw InputError(fmt::format("--name must be NAME=SAVED, as in q=my_query, got '{}'", text));
}

bool applies_to(const Rename& rename, const std::string& name) { return place_of(rename, name) != std::string::npos; }

void adopt_common_names(Dump& dump, const std::vector<Rename>& renames) {
  std::map<std::string, StoredTensor> tensors;
  std::set<std::string> changes;
  for (const auto& [name, claims] : gather_claims(dump, renames)) {
    const Claim& best = *claims.begin();
    tensors.emplace(name, dump.tensors.at(best.saved));
    if (best.ground == Claim::Ground::renamed) dump.chosen.insert(name);
    if (best.saved != name) {
      dump.add_alias(best.saved, name);
      changes.insert(name_pattern(name) == name
                         ? fmt::format("{} as {}", best.saved, name)
                         : fmt::format("{} as {}", name_pattern(best.saved), name_pattern(name)));
    }
    for (auto other = std::next(claims.begin()); other != claims.end(); ++other) {
      if (hold_the_same(dump, best.saved, other->saved)) continue;
      if (best.ground == Claim::Ground::renamed) dump.excused.insert(other->saved);
      if (other->ground == best.ground) {
        throw InputError(
            fmt::format("{0}: both '{1}' and '{2}' could be {3}; choose with --name {3}={1} or --name {3}={2}",
                        dump.name, best.saved, other->saved, name));
      }
      if (other->saved != name) tensors.emplace(other->saved, dump.tensors.at(other->saved));
    }
  }
  dump.tensors = std::move(tensors);
  if (!changes.empty()) dump.notes.push_back(fmt::format("{}: read {}.", dump.name, fmt::join(changes, ", ")));
}

}  // namespace attnparity::inline call
