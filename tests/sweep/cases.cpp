#include "tests/sweep/cases.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "framework/base/core/random.hpp"

namespace attnparity::testing {
namespace {

class CaseWriter {
 public:
  explicit CaseWriter(Index number) : random_(Random(2026).stream(number)) { set("seed", number); }

  std::string json() const { return fmt::format("{{{}}}", fmt::join(entries_, ", ")); }

  void ordinary() {
    small_shape();
    any_mask();
    any_terms();
    set_text("dtype", pick({"bf16", "fp16", "fp32", "bf16", "fp16"}));
    set_text("inputs", pick({"normal", "peaked", "outliers", "offset", "near-flat", "repeated", "sink"}));
    if (one_in(3)) set_text("layout", pick({"bshd", "sbhd"}));
    if (one_in(4)) set_text("view", pick({"transposed", "sliced", "broadcast"}));
  }

  void hard(Index kind) {
    const std::string values = pick({"normal", "normal", "offset", "constant"});
    const auto inputs = [&](const std::string& keys) {
      set("inputs", fmt::format(R"({{{}, "values": "{}"}})", keys, values));
    };
    set_text("dtype", kind == 2 ? "fp16" : kind == 5 ? "fp32" : pick({"bf16", "fp16", "fp32", "bf16", "fp16"}));
    if (kind == 3 || kind == 5 || (kind < 3 && one_in(3))) {
      long_shape(kind == 3 ? pick({8192, 20000, 32768, 131072}) : pick({1000, 4096, 9000}));
    } else {
      small_shape();
      if (kind != 6) any_mask();
      if (one_in(3)) any_terms();
    }
    switch (kind) {
      case 0:  // Near-duplicate keys.
        return inputs(fmt::format(R"("generator": "repeated", "distinct": {}, "jitter": {})", pick({1, 2, 3, 8, 30}),
                                  pick({1e-4, 1e-3, 3e-3, 1e-2, 3e-2})));
      case 1:
        return inputs(fmt::format(R"("generator": "repeated", "distinct": {})", pick({1, 2, 2, 3, 16})));
      case 2:
        return inputs(fmt::format(R"("generator": "sink", "nats": {})", pick({9, 12, 14, 15, 16, 17, 18, 19, 20})));
      case 3:
        return set("inputs",
                   fmt::format(R"({{"generator": "{}", "values": "{}"}})",
                               pick({"normal", "near-flat", "repeated", "sink"}), pick({"offset", "constant"})));
      case 4:
        return inputs(one_in(3)
                          ? fmt::format(R"("generator": "offset", "k_offset": {})", pick({30, 100, 1000}))
                          : fmt::format(R"("generator": "peaked", "deviation": {})", pick({100, 300, 1000, 10000})));
      case 5:
        return inputs(fmt::format(R"("generator": "{}")", pick({"normal", "near-flat", "peaked", "outliers", "sink"})));
      case 6:  // Rows of one or two keys.
        set("mask", fmt::format(R"({{"preset": "sliding-window", "window": {}}})", pick({1, 2})));
        return inputs(R"("generator": "normal")");
      case 7:
        return set("inputs", fmt::format(R"({{"values": "{}"}})", pick({"zero", "tiny", "tiny"})));
      case 8:
        return inputs(R"("junk": 200)");
      default:
        return inputs(fmt::format(R"("generator": "near-flat", "deviation": {})", pick({0., 1e-4, 1e-3, 3e-3, 3e-2})));
    }
  }

  void serving(bool is_ordinary) {
    const int kind = pick({0, 0, 1, 1, 1, 2, 2, 3, 3});  // Plain, a quantised cache, all in fp8, or dropout.
    const bool trains = kind == 3 || (kind == 0 && one_in(2));
    set_text("dtype", kind == 2 || !one_in(6) ? pick({"bf16", "fp16"}) : "fp32");
    if (kind == 1 || kind == 2)
      set_text("cache_dtype", kind == 2 ? pick({"e4m3", "e4m3", "e5m2"}) : pick({"e4m3", "e5m2", "int8"}));
    if (kind == 2) set("quantised_q", "true");
    if (one_in(3)) set_text("descales", "one");
    if (kind == 3) set("dropout", pick({0.02, 0.1, 0.1, 0.17, 0.5, 0.9}));
    if (trains) set("gradients", "true");
    if (!trains && !one_in(3)) set("page_size", pick({1, 16, 48, 256}));
    set_text("pages", pick({"shuffled", "shared", "nan"}));
    if (one_in(2)) set("packed", "true");
    set_text("lengths", pick({"equal", "ragged", "ragged", "empty"}));
    const bool is_long = !trains && one_in(5);
    const int kv_heads = is_long ? 1 : pick({1, 2});
    const int kv_len = is_long ? pick({1000, 2500, 4096}) : pick({2, 17, 64, 65, 100, 145, 257});
    set("batch", is_long ? pick({1, 2}) : pick({1, 3, 4}));
    set("kv_heads", kv_heads);
    set("heads", kv_heads * pick({1, 2}));
    set("kv_len", kv_len);
    set("q_len", is_long ? pick({1, 4}) : kv_len <= 100 && one_in(2) ? kv_len : pick({1, 5, 33}));
    set("head_dim", pick({16, 32, 40, 64, 64, 128}));
    set("mask", pick({R"("none")", R"("causal")", R"("causal")", R"("sliding-window")",
                      R"({"preset": "causal", "alignment": "top-left"})"}));
    if (one_in(6)) set("softcap", pick({2, 30}));
    if (one_in(6)) set("alibi", "true");
    if (is_ordinary) return set_text("inputs", pick({"normal", "normal", "peaked", "outliers", "near-flat"}));
    set("inputs", fmt::format(R"({{"generator": "{}", "values": "{}"}})",
                              pick({"near-flat", "repeated", "sink", "offset", "rising", "peaked"}),
                              pick({"normal", "offset", "constant"})));
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[random_.below(draws_++, std::ssize(options))];
  }
  bool one_in(Index count) { return random_.below(draws_++, count) == 0; }
  template <class T>
  void set(std::string_view key, const T& value) {
    entries_.push_back(fmt::format(R"("{}": {})", key, value));
  }
  void set_text(std::string_view key, std::string_view text) { set(key, fmt::format(R"("{}")", text)); }

  void small_shape() {
    const auto length = [&] { return pick({2, 7, 17, 33, 63, 64, 65, 100, 127, 128, 129, 145, 200, 257, 400}); };
    const int kv_heads = pick({1, 1, 2});
    const int kv_len = length();
    const int head_dim = pick({1, 7, 16, 32, 40, 64, 64, 64, 80, 96, 128, 128, 256});
    set("batch", pick({1, 1, 1, 2}));
    set("kv_heads", kv_heads);
    set("heads", kv_heads * pick({1, 1, 2, 3}));
    set("kv_len", kv_len);
    const int q_len = one_in(3) ? (one_in(3) ? 1 : length()) : kv_len;
    set("q_len", q_len);
    queries_are_tokens_ = q_len <= kv_len;
    set("head_dim", head_dim);
    if (one_in(5)) set("value_dim", pick({1, 5, 32, 72, 128}));
  }

  void long_shape(int kv_len) {
    set("heads", 1);
    set("kv_len", kv_len);
    set("q_len", kv_len > 10000 ? pick({1, 4}) : pick({1, 16, 40}));
    set("head_dim", kv_len > 10000 ? pick({16, 32}) : pick({32, 64, 128}));
  }

  void any_mask() {
    if (queries_are_tokens_ && one_in(4)) return set_text("mask", pick({"documents", "mixed-modality"}));
    set("mask",
        pick({R"("none")", R"("causal")", R"({"preset": "causal", "alignment": "top-left"})", R"("sliding-window")",
              R"("prefix-lm")", R"("padding")", R"({"preset": "padding", "side": "left", "causal": true})",
              R"("top-k")", R"("(q_idx + h + b) % 3 != kv_idx % 4")"}));
  }

  void any_terms() {
    if (one_in(4)) set("scale", pick({0.02, 0.1, 0.25, 0.3}));
    if (one_in(6)) set("softcap", pick({2, 20, 50}));
    if (one_in(6)) set("alibi", "true");
    if (one_in(6)) set("bias", pick({0.5, 3.}));
    if (one_in(6)) set("sinks", pick({1, 5}));
  }

  Random random_;
  Index draws_ = 0;
  bool queries_are_tokens_ = true;
  std::vector<std::string> entries_;
};

}  // namespace

SweepCase sweep_case(Index number) {
  constexpr Index hard_kinds = 10;
  CaseWriter writer(number);
  const bool ordinary = number % 3 != 2;
  if (ordinary) {
    writer.ordinary();
  } else {
    writer.hard(number / 3 % hard_kinds);
  }
  return {writer.json(), ordinary};
}

SweepCase serving_case(Index number) {
  CaseWriter writer(number);
  const bool ordinary = number % 4 != 3;
  writer.serving(ordinary);
  return {writer.json(), ordinary};
}

}  // namespace attnparity::testing
