#include "scenarios/draw.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>

#include "framework/base/core/random.hpp"

namespace attnparity {
namespace {

template <class T>
struct Weighted {
  T value;
  Index weight;
};

/// The draws of one axis. Each axis has its own, so that a new one changes no other.
class Dice {
 public:
  Dice(const std::string& case_name, std::string_view axis) : random_(Random(0).stream(case_name).stream(axis)) {}

  Index from(Index least, Index most) { return least + random_.below(draws_++, most - least + 1); }
  bool percent(Index chance) { return from(1, 100) <= chance; }

  template <class T>
  T pick(std::initializer_list<Weighted<T>> options) {
    Index total = 0;
    for (const auto& option : options) total += option.weight;
    const Weighted<T>* option = options.begin();
    for (Index left = from(1, total); left > option->weight; ++option) left -= option->weight;
    return option->value;
  }

 private:
  Random random_;
  Index draws_ = 0;
};

/// A multiple of `tile` up to `most`: just that, one more, one less, or with any remainder.
Index near_multiple(Dice& dice, Index tile, Index most) {
  const Index multiple = tile * dice.from(1, most / tile);
  const Index any = dice.from(2, std::min<Index>(tile, 256) - 2);
  return multiple + dice.pick<Index>({{0, 4}, {1, 3}, {-1, 1}, {any, 3}});
}

Index short_length(Dice& dice) {
  if (dice.percent(10)) return dice.from(1, 16);
  if (dice.percent(35)) return dice.from(17, 300);
  return near_multiple(dice, dice.pick<Index>({{8, 1}, {16, 1}, {32, 2}, {64, 4}, {128, 4}}), 384);
}

/// Kernels change path at powers of two: they split the keys, or leave shared memory.
Index key_count(Dice& dice) {
  const Index power = dice.pick<Index>({{0, 148}, {512, 16}, {1024, 14}, {2048, 8}, {4096, 7}, {8192, 4}, {16384, 3}});
  return power == 0 ? short_length(dice) : near_multiple(dice, power, power);
}

Index query_count(Dice& dice, Index keys) {
  constexpr Index longest_square = 1280;
  if (keys <= longest_square && dice.percent(keys < 512 ? 36 : 14)) return keys;
  if (dice.percent(keys < 512 ? 25 : 45)) return 1;
  if (dice.percent(keys < 512 ? 22 : 60)) return dice.from(2, 16);
  return keys < 512 && dice.percent(8) ? near_multiple(dice, 512, 1024) : short_length(dice);
}

Index head_size(Dice& dice) {
  const Index any_multiple = 8 * dice.from(1, 40);
  const Index any = dice.from(9, 130);
  return dice.pick<Index>({{64, 20},
                           {128, 18},
                           {256, 8},
                           {96, 7},
                           {80, 6},
                           {32, 6},
                           {192, 5},
                           {16, 3},
                           {40, 2},
                           {72, 2},
                           {112, 2},
                           {160, 2},
                           {8, 2},
                           {512, 2},
                           {576, 2},
                           {any_multiple, 7},
                           {any, 6}});
}

Index value_size(Dice& dice, Index head_dim) {
  // Latent attention has these two.
  if ((head_dim == 192 || head_dim == 576) && dice.percent(50)) return head_dim - 64;
  return dice.percent(18) ? head_size(dice) : head_dim;
}

/// Halves one size after another, in a random order, until the case takes some milliseconds. A kernel that is emulated
/// computes whole tiles, and its backward pass costs twice its forward one.
void make_small(Traits& traits, Dice dice) {
  const auto size = [&](const char* axis) { return size_on(traits, axis); };
  const auto cost = [&] {
    return size("batch") * size("kv_heads") * size("group") * round_up(size("q_len"), 64) *
           round_up(size("kv_len"), 64) * (size("head_dim") + size("value_dim")) *
           (traits["gradients"] == Level("yes") ? 3 : 1);
  };
  const Index most = Index{1} << dice.pick<Index>({{23, 6}, {24, 3}, {25, 1}});
  const auto halve = [&](const std::string& axis, Index least, Index until_cost) {
    while (cost() > until_cost && size(axis.c_str()) > least) {
      traits[axis] = ceil_div(size(axis.c_str()), 2);
      if (axis == "head_dim") traits["value_dim"] = traits[axis] = round_up(size("head_dim"), 16);
    }
  };
  std::array<std::string, 3> order{"batch", "group", "head_dim"};
  std::swap(order[2], order[dice.from(0, 2)]);
  std::swap(order[1], order[dice.from(0, 1)]);
  // Many heads or batch entries take short lengths, of the same residues, and give way last.
  const auto many =
      std::ranges::find_if(order, [&](const std::string& of) { return of != "head_dim" && size(of.c_str()) > 4; });
  if (many != order.end() && size("kv_len") < 512 && dice.percent(70)) {
    std::swap(*many, order[2]);
    traits["kv_len"] = (size("kv_len") - 1) % (size("q_len") == size("kv_len") ? 64 : 128) + 1;
    traits["q_len"] = (size("q_len") - 1) % 64 + 1;
  }
  // Many faults need more than one of something, so 2 goes to 1 last. Only many keys are worth a smaller head.
  const Index least_dim = size("kv_len") < 512 ? size("head_dim") : 16;
  halve("kv_heads", dice.from(1, 2), most);
  for (const std::string& axis : order)
    halve(axis, axis == "head_dim" ? least_dim : 2, axis == order[2] ? 4 * most : most);
  halve("kv_heads", 1, 2 * most);
  for (const std::string& axis : order) halve(axis, axis == "head_dim" ? least_dim : 1, 6 * most);
  constexpr Index largest = Index{1} << 27;
  if (cost() > largest) traits["gradients"] = "no";
  halve("q_len", 64, 2 * largest);
}

Traits draw_sizes(const std::string& name) {
  Dice lengths(name, "lengths");
  Dice dims(name, "dims");
  const Index keys = key_count(lengths);
  const Index head_dim = head_size(dims);
  const auto count = [&](const char* axis, std::initializer_list<Weighted<Index>> options) {
    return Traits::value_type{axis, Dice(name, axis).pick(options)};
  };
  return {
      {"kv_len", keys},
      {"q_len", query_count(lengths, keys)},
      {"head_dim", head_dim},
      {"value_dim", value_size(dims, head_dim)},
      count("batch", {{1, 38}, {2, 36}, {3, 12}, {4, 5}, {5, 3}, {9, 3}, {17, 2}, {33, 1}}),
      count("kv_heads", {{1, 30}, {2, 38}, {3, 12}, {4, 8}, {5, 3}, {6, 2}, {8, 4}, {12, 2}, {33, 1}}),
      count("group", {{1, 44}, {2, 14}, {3, 8}, {4, 10}, {5, 3}, {6, 3}, {7, 4}, {8, 7}, {12, 2}, {16, 3}, {32, 2}}),
      count("window", {{1, 1}, {2, 1}, {9, 3}, {16, 1}, {33, 2}, {64, 2}, {65, 1}, {128, 2}, {200, 1}})};
}

}  // namespace

Traits draw_traits(const std::string& name) {
  Traits traits = draw_sizes(name);
  const auto draw = [&](const char* axis, std::initializer_list<Weighted<const char*>> kinds) {
    traits[axis] = Dice(name, axis).pick(kinds);
  };
  draw("dtype", {{"bf16", 38}, {"fp16", 38}, {"fp32", 24}});
  draw("gradients", {{"no", 70}, {"yes", 30}});
  make_small(traits, Dice(name, "cost"));
  draw("mask", {{"none", 25},
                {"causal", 23},
                {"bottom-right", 7},
                {"window", 7},
                {"two-sided", 2},
                {"beside", 5},
                {"padding", 6},
                {"left-padding", 6},
                {"documents", 2},
                {"prefix", 2},
                {"per-head", 6},
                {"blocks", 4},
                {"holes", 5}});
  const bool has_more_queries = size_on(traits, "q_len") > size_on(traits, "kv_len");
  if (traits["mask"] == Level("documents") && has_more_queries) traits["mask"] = "per-head";  // Queries are tokens.
  draw("scale", {{"default", 70}, {"0.3", 12}, {"0.03", 10}, {"1", 8}});
  draw("softcap", {{"no", 78}, {"3", 12}, {"30", 10}});
  draw("bias", {{"no", 86}, {"yes", 14}});
  draw("alibi", {{"no", 94}, {"yes", 6}});
  draw("sinks", {{"no", 80}, {"yes", 20}});
  draw("layout", {{"bhsd", 68}, {"bshd", 25}, {"sbhd", 7}});
  draw("view", {{"contiguous", 60}, {"padded", 9}, {"fused", 8}, {"sliced", 8}, {"transposed", 7}, {"broadcast", 8}});
  if (traits["layout"] != Level("bhsd") || traits["view"] != Level("contiguous")) {
    const Index of_dout = traits["gradients"] == Level("yes") ? 25 : 0;
    draw("strided", {{"qkv", 55}, {"q", 10}, {"kv", 15}, {"k", 10}, {"v", 10}, {"dout", of_dout}});
  }
  const Index of_steps = traits["q_len"] == Level(1) ? 12 : 2;
  draw("after", {{"none", 78},
                 {"other-strides", 4},
                 {"other-mask", 3},
                 {"other-scale", 3},
                 {"other-dtype", 2},
                 {"other-values", 3},
                 {"longer", 3},
                 {"shorter", 2},
                 {"step", of_steps}});
  draw("logits", {{"0", 78},
                  {"30", 2},
                  {"-30", 2},
                  {"200", 4},
                  {"-200", 4},
                  {"2e4", 1},
                  {"-2e4", 2},
                  {"3e5", 1},
                  {"-3e5", 3},
                  {"1e12", 1},
                  {"-1e12", 2}});
  draw("scores", {{"normal", 56},
                  {"wide", 7},
                  {"peaked", 10},
                  {"last-key", 7},
                  {"first-key", 4},
                  {"rising", 7},
                  {"falling", 4},
                  {"flat", 5}});
  // A function gets ALiBi as an fp32 mask, which eager code rounds. That would show where large scores cancel it.
  if (traits["alibi"] == Level("yes")) {
    traits["logits"] = "0";
    traits["scores"] = "normal";
    traits["scale"] = "default";
  }
  draw("values", {{"normal", 82}, {"offset", 11}, {"large", 7}});
  // With stride 0, what one batch entry hides another sees.
  if (traits["mask"] != Level("none") && traits["view"] != Level("broadcast")) {
    draw("junk", {{"no", 70}, {"large", 15}, {"huge", 15}});
  }
  return traits;
}

}  // namespace attnparity
