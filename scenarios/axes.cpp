#include "scenarios/axes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "scenarios/mask_settings.hpp"

namespace attnparity {
namespace {

using Json = nlohmann::json;

/// A scenario is of a kind if it has the `keys`, where null stands for a key that is absent. To put it there, the keys
/// of the axis's plain kind are set first, and `details` last.
struct KindKeys {
  Axis::Kind kind;
  Json keys;
  Json details = Json::object();
};

struct KindAxis {
  Axis axis;  ///< Without its kinds.
  std::vector<KindKeys> kinds;
};

KindKeys kind(std::string name, std::string words, const char* keys, const char* details = "{}") {
  return {{std::move(name), std::move(words)}, Json::parse(keys), Json::parse(details)};
}

KindKeys mask_kind(std::string name, std::string words, const std::string& mask, const char* details = "{}") {
  return {{std::move(name), std::move(words)}, {{"mask", Json::parse(mask)}}, {{"mask", Json::parse(details)}}};
}

KindKeys pattern_kind(std::string name, std::string words, const char* expression) {
  return {{std::move(name), std::move(words)}, {{"mask", {{"expression", expression}}}}};
}

KindKeys offset_kind(const std::string& offset) {
  return {{offset, "logits near " + offset}, {{"inputs", {{"logit_offset", Json::parse(offset)}}}}};
}

KindKeys page_kind(int size) {
  return {{std::to_string(size), "pages of " + std::to_string(size)}, {{"page_size", size}}};
}

KindKeys after_kind(const std::string& name, const std::string& words) { return {{name, words}, {{"after", name}}}; }

/// A feature that is off or on.
KindAxis feature(const std::string& key, const std::string& noun, const std::string& words, const Json& value) {
  return {{.name = key, .noun = noun, .unplain = words},
          {{{"no", "no " + noun}, {{key, nullptr}}}, {{"yes", words}, {{key, value}}}}};
}

std::vector<KindKeys> mask_kinds() {
  return {
      kind("none", "no mask", R"({"mask": null, "causal_beside_mask": null})"),
      mask_kind("causal", "a top-left causal mask", R"({"preset": "causal", "alignment": "top-left"})"),
      mask_kind("bottom-right", "a bottom-right causal mask", R"({"preset": "causal", "alignment": null})"),
      mask_kind("window", "a window", R"({"preset": "sliding-window", "after": null})", R"({"window": 9})"),
      mask_kind("two-sided", "a two-sided window", R"({"preset": "sliding-window", "after": 5})", R"({"window": 9})"),
      kind("beside", "is_causal beside a mask", R"({"causal_beside_mask": true})",
           R"json({"mask": {"expression": "(kv_idx <= q_idx) & ((kv_idx + b) % 4 != 2)"}})json"),
      mask_kind("padding", "padding on the right", R"({"preset": "padding", "side": null})"),
      mask_kind("left-padding", "padding on the left", R"({"preset": "padding", "side": "left"})"),
      mask_kind("documents", "packed documents", R"({"preset": "documents"})"),
      mask_kind("prefix", "a prefix", R"({"preset": "prefix-lm"})"),
      pattern_kind("per-head", "a mask for each head", "(kv_idx + 2 * q_idx + 3 * h + 5 * b) % 7 < 4"),
      pattern_kind("blocks", "a block-sparse mask", "(kv_idx // 64 + q_idx // 16) % 3 != 1"),
      pattern_kind("holes", "a mask with whole rows and keys hidden", "(q_idx % 5 != 3) & (kv_idx % 3 != 1)"),
  };
}

std::vector<KindKeys> score_kinds() {
  return {
      kind("normal", "normal scores",
           R"({"inputs": {"generator": null, "deviation": null, "nats": null, "key": null, "fraction": null,
                          "size": null, "distinct": null, "jitter": null, "q_scale": null, "k_offset": null}})"),
      kind("wide", "scores that span hundreds", R"({"inputs": {"generator": "peaked", "deviation": 60}})"),
      kind("peaked", "peaked scores", R"({"inputs": {"generator": "peaked"}})", R"({"inputs": {"deviation": 5}})"),
      kind("last-key", "a dominant last key", R"({"inputs": {"generator": "sink", "key": -1}})",
           R"({"inputs": {"nats": 6}})"),
      kind("first-key", "a dominant first key", R"({"inputs": {"generator": "sink", "key": null}})",
           R"({"inputs": {"nats": 6}})"),
      kind("rising", "rising scores", R"({"inputs": {"generator": "rising", "nats": 12}})"),
      kind("falling", "falling scores", R"({"inputs": {"generator": "rising", "nats": -12}})"),
      kind("flat", "equal scores", R"({"inputs": {"q_scale": 0}})"),
  };
}

std::vector<KindAxis> make_kind_axes() {
  return {
      {{.name = "dtype", .noun = "dtype"},
       {kind("bf16", "bf16", R"({"dtype": null})"), kind("fp16", "fp16", R"({"dtype": "fp16"})"),
        kind("fp32", "fp32", R"({"dtype": "fp32"})")}},
      {{.name = "mask", .noun = "mask", .unplain = "a mask"}, mask_kinds()},
      {{.name = "scale", .noun = "scale", .unplain = "a scale other than the default", .is_graded = true},
       {kind("default", "the default scale", R"({"scale": null})"), kind("0.3", "a scale of 0.3", R"({"scale": 0.3})"),
        kind("0.03", "a scale of 0.03", R"({"scale": 0.03})"), kind("1", "a scale of 1", R"({"scale": 1})")}},
      {{.name = "softcap", .noun = "softcap", .unplain = "a softcap", .is_graded = true},
       {kind("no", "no softcap", R"({"softcap": null})"), kind("3", "a softcap of 3", R"({"softcap": 3})"),
        kind("30", "a softcap of 30", R"({"softcap": 30})")}},
      feature("bias", "bias", "a bias", true),
      feature("alibi", "ALiBi", "ALiBi", true),
      feature("sinks", "sinks", "sinks", 3),
      feature("score_mod", "score_mod", "a score_mod", "score + (kv_idx % 4) / 2"),
      {{.name = "layout", .noun = "layout", .unplain = "tokens before heads in memory"},
       {kind("bhsd", "the layout bhsd", R"({"layout": null})"),
        kind("bshd", "the layout bshd", R"({"layout": "bshd"})"),
        kind("sbhd", "the layout sbhd", R"({"layout": "sbhd"})")}},
      {{.name = "view", .noun = "view", .unplain = "a view of other memory"},
       {kind("contiguous", "packed tensors", R"({"view": null})"),
        kind("padded", "a view of a longer cache", R"({"view": "padded"})"),
        kind("fused", "a view of wider rows", R"({"view": "fused"})"),
        kind("sliced", "a view off alignment", R"({"view": "sliced"})"),
        kind("transposed", "a last stride other than 1", R"({"view": "transposed"})"),
        kind("broadcast", "stride 0 in K or V", R"({"view": "broadcast"})")}},
      {{.name = "strided", .noun = "strided operands", .unplain = "operands of unlike strides"},
       {kind("qkv", "Q, K and V of like strides", R"({"strided": null})"),
        kind("q", "Q alone strided", R"({"strided": "q"})"), kind("kv", "K and V strided", R"({"strided": "k,v"})"),
        kind("k", "K alone strided", R"({"strided": "k"})"), kind("v", "V alone strided", R"({"strided": "v"})"),
        kind("dout", "dO alone strided", R"({"strided": "dout"})")}},
      feature("gradients", "backward pass", "the backward pass", true),
      feature("packed", "packing", "packed sequences", true),
      {{.name = "sequences", .noun = "lengths", .unplain = "sequences of unlike lengths"},
       {kind("equal", "sequences of one length", R"({"lengths": null, "q_lengths": null, "kv_lengths": null})"),
        kind("ragged", "sequences of unlike lengths", R"({"lengths": "ragged"})"),
        kind("empty", "a sequence of no query or no key", R"({"lengths": "empty"})")}},
      {{.name = "page_size", .noun = "page size", .unplain = "a paged cache"},
       {kind("no", "no pages", R"({"page_size": null})"), page_kind(16), page_kind(1), page_kind(48), page_kind(256)}},
      {{.name = "pages", .noun = "pages", .unplain = "pages that are not merely shuffled"},
       {kind("shuffled", "shuffled pages", R"({"pages": null})"),
        kind("ordered", "pages in order", R"({"pages": "ordered"})"),
        kind("shared", "shared pages", R"({"pages": "shared"})"),
        kind("nan", "NaN in a page's unused slots", R"({"pages": "nan"})"),
        kind("far", "pages past 2^31 elements", R"({"pages": "far"})")}},
      {{.name = "cache", .noun = "cache", .unplain = "a quantised cache"},
       {kind("plain", "a cache that is not quantised", R"({"cache_dtype": null, "quantised_q": null})"),
        kind("e4m3", "an e4m3 cache", R"({"cache_dtype": "e4m3", "quantised_q": null})"),
        kind("e5m2", "an e5m2 cache", R"({"cache_dtype": "e5m2", "quantised_q": null})"),
        kind("int8", "an int8 cache", R"({"cache_dtype": "int8", "quantised_q": null})"),
        kind("all-e4m3", "Q, K and V in e4m3", R"({"cache_dtype": "e4m3", "quantised_q": true})")}},
      {{.name = "descales", .noun = "descales", .unplain = "one descale for all heads"},
       {kind("each", "a descale for each sequence and head", R"({"descales": null})"),
        kind("one", "one descale for all heads", R"({"descales": "one"})")}},
      {{.name = "dropout", .noun = "dropout", .unplain = "dropout", .is_graded = true},
       {kind("no", "no dropout", R"({"dropout": null})"), kind("0.1", "dropout of 0.1", R"({"dropout": 0.1})"),
        kind("0.3", "dropout of 0.3", R"({"dropout": 0.3})")}},
      {{.name = "after", .noun = "earlier call", .unplain = "an earlier call"},
       {kind("none", "no earlier call", R"({"after": null})"),
        after_kind("other-strides", "an earlier call of the same shape and other strides"),
        after_kind("other-mask", "an earlier call of the same shape and another mask"),
        after_kind("other-scale", "an earlier call of the same shape and another scale"),
        after_kind("other-dtype", "an earlier call of the same shape and another dtype"),
        after_kind("other-values", "an earlier call of the same shape"),
        after_kind("longer", "an earlier call with more keys"),
        after_kind("shorter", "an earlier call with fewer keys"),
        after_kind("step", "an earlier call with one key fewer")}},
      {{.name = "logits",
        .noun = "offset of the logits",
        .unplain = "logits far from 0",
        .is_of_data = true,
        .is_graded = true},
       {kind("0", "logits near 0", R"({"inputs": {"logit_offset": null}})"), offset_kind("30"), offset_kind("-30"),
        offset_kind("200"), offset_kind("-200"), offset_kind("2e4"), offset_kind("-2e4"), offset_kind("3e5"),
        offset_kind("-3e5"), offset_kind("1e12"), offset_kind("-1e12")}},
      {{.name = "scores", .noun = "scores", .unplain = "uneven scores", .is_of_data = true}, score_kinds()},
      {{.name = "values", .noun = "V", .unplain = "V that is large or off 0", .is_of_data = true},
       {kind("normal", "normal V", R"({"inputs": {"values": null, "v_scale": null, "v_offset": null}})"),
        kind("offset", "V centred off 0", R"({"inputs": {"values": "offset"}})"),
        kind("large", "V near 2,000", R"({"inputs": {"v_scale": 500, "v_offset": 2000}})")}},
      {{.name = "junk", .noun = "junk", .unplain = "large values in hidden keys", .is_of_data = true},
       {kind("no", "ordinary hidden keys", R"({"inputs": {"junk": null}})"),
        kind("large", "large values in hidden keys", R"({"inputs": {"junk": 100}})"),
        kind("huge", "huge values in hidden keys", R"({"inputs": {"junk": 1e15}})")}},
  };
}

const std::vector<KindAxis>& kind_axes() {
  static const std::vector<KindAxis> axes = make_kind_axes();
  return axes;
}

std::vector<Axis> size_axes() {
  const std::vector<Index> dims{64, 128, 32, 96, 256, 80, 16, 192, 8, 40, 72, 112, 160, 512, 576, 20, 33};
  return {
      {.name = "head_dim", .noun = "head size", .sizes = dims, .step = 8, .twin = "value_dim"},
      {.name = "value_dim", .noun = "value size", .sizes = dims, .step = 8, .twin = "head_dim"},
      {.name = "group", .noun = "query heads per KV head", .sizes = {1, 2, 3, 4, 6, 7, 8, 16, 32}},
      {.name = "kv_heads", .noun = "KV heads", .sizes = {2, 1, 3, 4, 5, 8, 16}},
      {.name = "batch", .noun = "batch", .sizes = {2, 1, 3, 4, 8, 17}},
      {.name = "kv_len", .noun = "Lk", .sizes = {77, 2, 16, 64, 128, 256}, .is_tiled = true, .twin = "q_len"},
      {.name = "q_len", .noun = "Lq", .sizes = {19, 1, 2, 16, 64, 128, 256}, .is_tiled = true, .twin = "kv_len"},
      {.name = "window", .noun = "window", .sizes = {9, 1, 2, 16, 33, 64, 128, 200}},
  };
}

bool has_keys(const Json& scenario, const Json& keys) {
  if (!keys.is_object()) return scenario == keys;
  return std::ranges::all_of(keys.items(), [&](const auto& key) {
    return has_keys(scenario.is_object() ? scenario.value(key.key(), Json()) : Json(), key.value());
  });
}

/// One spelling for each meaning: no shorthand, and no key at its default.
Json spelt_out(Json scenario, const Traits& sizes) {
  for (const auto& [key, long_key] : {std::pair{"mask", "preset"}, {"inputs", "generator"}}) {
    Json& group = scenario[key];
    if (group.is_string()) group = {{"", group}};
    if (!group.contains("")) continue;
    const bool is_name = group[""].is_string() && names_a_preset(group[""].get<std::string>());
    group.emplace(is_name ? long_key : "expression", group[""]);
    group.erase("");
  }
  static const Json defaults = Json::parse(R"([
      {"dtype": "bf16"}, {"layout": "bhsd"}, {"view": "contiguous"}, {"bias": false}, {"alibi": false},
      {"sinks": false}, {"gradients": false}, {"after": "none"}, {"packed": false}, {"lengths": "equal"},
      {"pages": "shuffled"}, {"quantised_q": false}, {"descales": "each"}, {"dropout": 0}, {"mask": {"preset": "none"}}])");
  for (const Json& keys : defaults) {
    if (has_keys(scenario, keys)) scenario.erase(keys.begin().key());
  }
  const bool is_square = sizes.at("q_len") == sizes.at("kv_len") && !scenario.contains("lengths") &&
                         !scenario.contains("q_lengths") && !scenario.contains("kv_lengths");
  // On a square the two diagonals are one, and most functions can state only the top-left one.
  if (has_keys(scenario, {{"mask", {{"preset", "causal"}}}}) && is_square) {
    scenario["mask"]["alignment"] = "top-left";
  }
  Json without_nulls = Json::object();
  without_nulls.merge_patch(scenario);
  return without_nulls;
}

bool has_window(const Json& scenario) { return has_keys(scenario, {{"mask", {{"preset", "sliding-window"}}}}); }

}  // namespace

const std::vector<Axis>& case_axes() {
  static const std::vector<Axis> axes = [] {
    std::vector<Axis> all;
    for (const KindAxis& entry : kind_axes()) {
      all.push_back(entry.axis);
      for (const KindKeys& level : entry.kinds) all.back().kinds.push_back(level.kind);
    }
    std::ranges::move(size_axes(), std::back_inserter(all));
    return all;
  }();
  return axes;
}

Traits traits_of(const Json& scenario, const Shape& shape) {
  Traits traits{{"head_dim", shape.head_dim}, {"value_dim", shape.value_dim}, {"group", shape.q_heads / shape.kv_heads},
                {"kv_heads", shape.kv_heads}, {"batch", shape.batch},         {"kv_len", shape.kv_len},
                {"q_len", shape.q_len}};
  const Json keys = spelt_out(scenario, traits);
  for (const KindAxis& entry : kind_axes()) {
    const auto found = std::ranges::find_if(entry.kinds, [&](const KindKeys& of) { return has_keys(keys, of.keys); });
    traits[entry.axis.name] = found == entry.kinds.end() ? other_kind : found->kind.name;
  }
  if (has_window(keys) && keys["mask"].value("window", Json()).is_number()) {
    traits["window"] = keys["mask"]["window"].get<Index>();
  }
  return traits;
}

void keep_finite(Json& scenario, const Traits& traits) {
  if (!scenario.contains("inputs")) return;
  Json& inputs = scenario["inputs"];
  const auto limit = [&](const char* key, double most) {
    if (inputs.contains(key)) inputs[key] = std::clamp(inputs[key].get<double>(), -most, most);
  };
  const bool is_fp16 = traits.at("dtype") == Level("fp16");
  const bool has_gradients = traits.at("gradients") == Level("yes");
  // Q and K hold the root of the offset. A backward pass takes exp(s - lse), and an fp32 LSE is off by 2^-24 of itself.
  if (is_fp16 || has_gradients) limit("logit_offset", 3e5);
  if (is_fp16) limit("junk", 100);
  // dK grows with Q and with V.
  if (is_fp16 && has_gradients) {
    limit("logit_offset", 2e4);
    limit("v_scale", 1);
    limit("v_offset", 4);
  }
}

Json at_levels(const Json& scenario, Traits traits, const Traits& changes) {
  Json keys = spelt_out(scenario, traits);
  for (const auto& [axis, level] : changes) traits[axis] = level;
  for (const KindAxis& entry : kind_axes()) {
    for (const KindKeys& of : entry.kinds) {
      if (!changes.contains(entry.axis.name) || changes.at(entry.axis.name) != Level(of.kind.name)) continue;
      for (const Json* patch : {&entry.kinds.front().keys, &of.keys, &of.details}) keys.merge_patch(*patch);
    }
  }
  keys.erase("seq_len");
  for (const char* size : {"batch", "kv_heads", "q_len", "kv_len", "head_dim", "value_dim"}) {
    keys[size] = size_on(traits, size);
  }
  keys["heads"] = size_on(traits, "kv_heads") * size_on(traits, "group");
  // So that they follow an override of the head size or the heads.
  if (keys["value_dim"] == keys["head_dim"]) keys.erase("value_dim");
  if (keys["kv_heads"] == keys["heads"]) keys.erase("kv_heads");
  if (has_window(keys) && traits.contains("window")) keys["mask"]["window"] = size_on(traits, "window");
  // What was written for the old sizes.
  if (keys.contains("mask") && (changes.contains("batch") || changes.contains("kv_len"))) keys["mask"].erase("lengths");
  if (changes.contains("batch") || changes.contains("q_len") || changes.contains("kv_len")) {
    if (keys.erase("q_lengths") + keys.erase("kv_lengths") > 0) keys["lengths"] = "ragged";
  }
  keep_finite(keys, traits);
  if (keys.contains("inputs") && keys["inputs"].empty()) keys.erase("inputs");
  return keys;
}

Traits changes_of_earlier_call(const Traits& traits) {
  const auto is = [&](const char* axis, const char* level) { return traits.at(axis) == Level(level); };
  const auto either = [&](const char* axis, const char* one, const char* other) {
    return Traits{{axis, is(axis, one) ? other : one}};
  };
  if (is("after", "other-strides")) {
    const bool is_packed = is("layout", "bhsd") && is("view", "contiguous");
    return {{"layout", is_packed ? "bshd" : "bhsd"}, {"view", "contiguous"}};
  }
  // A function that takes only is_causal takes both of the first two.
  if (is("after", "other-mask")) {
    return is("mask", "none") || is("mask", "causal") ? either("mask", "none", "causal")
                                                      : either("mask", "holes", "padding");
  }
  if (is("after", "other-scale")) return either("scale", "default", "0.3");
  if (is("after", "other-dtype")) return either("dtype", "bf16", "fp16");
  if (is("after", "other-values")) return {};
  const Index keys = size_on(traits, "kv_len");
  const Index other_keys = is("after", "longer") ? keys + 128
                           : is("after", "step") ? std::max<Index>(1, keys - 1)
                                                 : ceil_div(keys, 2);
  return move_to(axis_named(case_axes(), "kv_len"), other_keys, traits);
}

}  // namespace attnparity
