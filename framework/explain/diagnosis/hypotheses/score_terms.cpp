#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <numbers>
#include <set>
#include <utility>

#include "framework/base/core/words.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

/// `count` values, `step` apart.
std::vector<double> grid(double first, double step, Index count) {
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) values[i] = first + step * static_cast<double>(i);
  return values;
}

/// The LSE of the worst row, near which any extra mass must lie to be seen.
double worst_lse(const Search& search) {
  const std::vector<WeighedRow> suspects = search.suspects();
  return Prediction(suspects.empty() ? search.sample()[0].call : suspects[0].call).lse;
}

/// The logit of the mass, with value 0, that the worst rows have beyond their own.
double fit_extra_logit(Search& search) {
  return search.fit([](RowCall& call, double logit) { call.sink = log_add(call.sink, logit); },
                    grid(worst_lse(search) - 8, 4, 6));
}

void offer_factors(Search& search, std::string_view term, const Parametrised& multiply) {
  const double scale = search.problem.scale();
  const auto offer = [&](double factor, std::string_view how, Proof proof = Proof::judge) {
    search.offer(fmt::format("{} is {}.", term, how), [=](RowCall& call) { multiply(call, factor); }, proof);
  };
  offer(0, "dropped");
  offer(-1, "negated");
  offer(scale, fmt::format("scaled with the scores, by {:.4g}", scale));
  const double fitted =
      search.fit(multiply, std::array{1.0, 0.0, -1.0, 0.5, 2.0, scale, scale == 0 ? 1 : 1 / std::abs(scale)});
  offer(fitted, fmt::format("multiplied by {:.4g}", fitted), Proof::fitted);
}

/// `use` gives a row the term of another head.
void offer_other_heads(Search& search, std::string_view term, const std::function<void(RowCall&, Index)>& use) {
  const auto offer = [&](std::string_view which, auto head_of) {
    search.offer(fmt::format("Head h has the {} of {}.", term, which),
                 [=](RowCall& call) { use(call, head_of(call.at.h)); });
  };
  const Shape& shape = search.shape;
  offer("head 0", [](Index) { return Index{0}; });
  offer("the next head", [&](Index h) { return (h + 1) % shape.q_heads; });
  offer("the head before", [&](Index h) { return (h + shape.q_heads - 1) % shape.q_heads; });
  offer("the h-th head from the end", [&](Index h) { return shape.q_heads - 1 - h; });
  offer("its KV head's number", [&](Index h) { return shape.kv_head(h); });
}

/// How a finite number stands in for -inf.
struct FiniteMask {
  const Mask* mask;
  bool added = false;  ///< To the score, which it otherwise replaces.
  Index queries = 0;   ///< Tiles of this many queries and keys are skipped where all is hidden; 0 if none are.
  Index keys = 0;
  Index padded_to = 1;  ///< The padding up to a multiple of this gets the number too.

  void operator()(RowCall& call, double value) const {
    const Index count = std::min(call.used_keys, call.key_count());
    const auto visited = keys > 0 ? mask_row(*mask, call.at, queries, keys) : std::vector<std::uint8_t>(count, 1);
    if (count > 0 && visited[count - 1] != 0)
      call.sink = log_add(call.sink, value + std::log(round_up(count, padded_to) - count));
    std::vector<double> replaced;  // The scores, once a key needs them.
    for (Index j = 0; j < count; ++j) {
      if (visited[j] == 0 || std::exchange(call.visible[j], 1) != 0) continue;
      if (!added && replaced.empty()) replaced = call.own_scores();
      call.bias[j] += added ? value : value - replaced[j];
    }
  }
};

std::vector<FiniteMask> finite_masks(const Mask& mask, bool tiled) {
  std::vector<FiniteMask> forms{{&mask, false}, {&mask, true}};
  if (!tiled) return forms;
  for (const Index keys : {64, 128, 32, 16}) {
    forms.push_back({.mask = &mask, .padded_to = keys});
    for (const Index queries : std::set<Index>{1, keys, 64, 128}) {
      forms.insert(forms.end(),
                   {{&mask, false, queries, keys}, {&mask, false, queries, keys, keys}, {&mask, true, queries, keys}});
    }
  }
  return forms;
}

}  // namespace

void propose_wrong_scale(Search& search) {
  const double scale = search.problem.scale();
  const Index dim = search.shape.head_dim;
  const auto offer = [&](double used, std::string_view why, Proof proof = Proof::judge) {
    search.offer(
        fmt::format("The scale is {:.6g}, not {:.6g}{}.", used, scale, why), [=](RowCall& call) { call.scale = used; },
        proof);
  };
  offer(1, ": none is applied");
  offer(default_scale(dim), ": the default, 1/sqrt(D), is used");
  offer(scale * scale, ": it is applied twice");
  for (const Index padded : std::set{round_up(dim, 32), round_up(dim, 64), round_up(dim, 128)}) {
    offer(default_scale(padded), fmt::format(": it is 1/sqrt({}), as for a padded head dim", padded));
  }
  for (const DType type : narrow_types(search.problem.dtype())) {
    offer(round_to(scale, type), fmt::format(": it is rounded to {}", dtype_name(type)));
  }
  offer(scale * std::numbers::log2e, ": log2(e) is applied once too often");
  offer(scale * std::numbers::ln2, ": exp2 is used without log2(e)");
  offer(-scale, ": its sign is wrong");
  offer(0, ": the scores are lost");
  std::vector<double> starts = grid(-5.6, 0.7, 17);
  starts.insert(starts.begin(), 0);
  const double log_ratio = search.fit([=](RowCall& call, double x) { call.scale = scale * std::exp(x); }, starts);
  offer(four_digits(scale * std::exp(log_ratio)), "", Proof::fitted);
  offer(scale * std::exp(log_ratio), "", Proof::fitted);
}

void propose_softcap(Search& search) {
  const ScoreTerms& terms = search.problem.terms();
  if (terms.softcap) {
    search.offer(fmt::format("The softcap of {:g} is dropped.", *terms.softcap), [](RowCall& call) { call.cap = 0; });
  }
  if (terms.softcap && (terms.bias || terms.alibi_slopes)) {
    search.offer("The softcap is applied after the bias, not before it.", [](RowCall& call) {
      const std::vector<double> right = call.own_scores();
      std::vector<double> wrong = call.scaled_dots();
      call.add_terms(wrong);
      call.apply_cap(wrong);
      for (Index j = 0; j < call.key_count(); ++j) call.bias[j] += wrong[j] - right[j];
    });
  }
  for (const FiniteMask& form :
       finite_masks(search.problem.mask(), terms.softcap && search.problem.stated_mask().has_value())) {
    if (!terms.softcap || form.added) continue;
    search.offer(
        fmt::format("The softcap is applied after the mask, so hidden keys get a score of {:g}.", -*terms.softcap),
        [=](RowCall& call) { form(call, -call.cap); });
  }
  const double fitted = std::exp(search.fit([](RowCall& call, double x) { call.cap = std::exp(x); }, grid(7, -1, 8)));
  for (const double cap : {std::round(fitted), fitted}) {
    if (cap == 0) continue;
    search.offer(
        terms.softcap ? fmt::format("The softcap is {:.4g}, not {:g}.", cap, *terms.softcap)
                      : fmt::format("A softcap of {:.4g} is applied, where none was asked for.", cap),
        [=](RowCall& call) { call.cap = cap; }, Proof::fitted);
  }
}

void propose_bias(Search& search) {
  const ScoreTerms& terms = search.problem.terms();
  const auto bias = [](RowCall& call, double factor) {
    for (double& entry : call.bias) entry *= factor;
  };
  const auto alibi = [](RowCall& call, double factor) { call.slope *= factor; };
  if (terms.bias) offer_factors(search, "The bias", bias);
  if (!terms.alibi_slopes) return;
  offer_factors(search, "ALiBi", alibi);
  search.offer("ALiBi's distances are aligned top-left, not bottom-right.",
               [](RowCall& call) { call.diagonal = call.at.i; });
  offer_other_heads(search, "ALiBi slope",
                    [&](RowCall& call, Index head) { call.slope = terms.alibi_slopes->at({call.at.b, head}); });
  if (!terms.bias) return;
  offer_factors(search, "The bias, with ALiBi,", [=](RowCall& call, double factor) {
    bias(call, factor);
    alibi(call, factor);
  });
}

void propose_score_mod(Search& search) {
  if (!search.problem.terms().score_mod) return;
  offer_factors(search, "The score_mod's effect", [](RowCall& call, double factor) { call.later_effect = factor; });
}

void propose_finite_mask_value(Search& search) {
  const double lse = worst_lse(search);
  // No usual value is above -100, and none shows beside scores that are 50 higher: only below that is every tile worth
  // trying. The value is fitted without tiles, which change it little.
  std::map<bool, double> fitted;
  for (const FiniteMask& form : finite_masks(search.problem.mask(), lse < -50)) {
    const auto offer = [&](double value, Proof proof) {
      search.offer(
          fmt::format("Masked scores {} {:.5g}{}, not -inf, so they count beside real scores as low.",
                      form.added ? "are shifted by" : "are set to", value, proof == Proof::fitted ? "" : " or so"),
          [=](RowCall& call) { form(call, value); }, proof);
    };
    if (!fitted.contains(form.added)) {
      fitted[form.added] = search.fit(form, form.added ? grid(-4, -4, 3) : grid(lse - 12, 6, 5));
    }
    for (const double usual : {-5e4, -1e4, -65504.0, -1e9, -1e3, -100.0}) {
      if (usual > lse + std::log(fp32_format.min_normal) || (form.added && usual >= -1e4)) offer(usual, Proof::judge);
    }
    // What leaves a hidden key over e^-3, a twentieth, of its weight is a mask that is ignored or added.
    if (fitted[form.added] < -3) offer(fitted[form.added], Proof::fitted);
  }
  for (const FiniteMask& form : finite_masks(search.problem.mask(), search.problem.stated_mask().has_value())) {
    if (form.added || form.padded_to > 1) continue;
    search.offer("Masked scores are set to 0, not -inf, as when the scores are multiplied by the mask.",
                 [=](RowCall& call) { form(call, 0); });
  }
}

void propose_tail_keys_admitted(Search& search) {
  const bool is_ragged = search.shape.lengths != nullptr;
  const Index keys = search.shape.kv_len;
  const auto padding = [=](Index tile) { return round_up(keys, tile) - keys; };
  const std::vector<Index> usual{64, 128, 32, 16, 256};
  std::vector<Index> tiles = usual;
  const double fitted = std::exp(fit_extra_logit(search));
  // This only spares the screen other tiles. The count is rounded, and may be fitted 2% off: five roundings of bf16.
  for (Index tile = 4; tile <= 1024; tile += tile < 256 ? 1 : 64) {
    if (std::abs(static_cast<double>(padding(tile)) - fitted) < 0.5 + fitted / 50) tiles.push_back(tile);
  }
  // Rows that have lost all their weight hold 0, as after many faults. Padding is blamed only where it would reach.
  const bool is_blank = worst_lse(search) < std::log(fp32_roundoff);
  std::set<Index> tried{0};
  for (const Index tile : tiles) {
    if (!tried.insert(is_ragged ? tile : padding(tile)).second) continue;
    const std::string text =
        is_ragged ? fmt::format(
                        "The softmax counts padding with score 0, as when each sequence's keys are padded to a "
                        "multiple of {}.",
                        tile)
                  : fmt::format("The softmax counts {} of padding with score 0, as when {} keys are padded to {}.",
                                counted(padding(tile), "key"), keys, round_up(keys, tile));
    for (const int way : {0, 1, 2}) {
      if (is_blank && way == 0 && keys >= tile) continue;
      const auto edit = [=](RowCall& call) {
        const Index own = call.used_keys;
        const Index from = std::array{Index{0}, own / tile * tile, own - 1}[way];  // The rows that visit the last tile.
        if (span_of(call.visible).last >= from) call.sink = log_add(call.sink, std::log(round_up(own, tile) - own));
      };
      search.offer(text, edit, std::ranges::count(usual, tile) > 0 ? Proof::judge : Proof::fitted);
    }
  }
}

void propose_sink_count(Search& search) {
  if (!search.problem.terms().sinks) {
    const double logit = fit_extra_logit(search);
    if (logit > worst_lse(search) - std::log(fp32_roundoff)) return;  // It takes all the weight, as many faults do.
    search.offer(
        fmt::format("The softmax counts a sink of logit {:.4g}, where none was asked for.", logit),
        [=](RowCall& call) { call.sink = logit; }, Proof::fitted);
    return;
  }
  search.offer("The sink is never counted.", [](RowCall& call) { call.sink = -infinity; });
  const double fitted = std::exp(search.fit([](RowCall& call, double x) { call.sink += x; }, grid(0.7, 1, 4)));
  for (const double times : std::set{2.0, std::max(2.0, std::round(fitted))}) {
    search.offer(fmt::format("The sink is counted {:g} times.", times),
                 [=](RowCall& call) { call.sink += std::log(times); });
  }
  offer_factors(search, "The sink's logit", [](RowCall& call, double factor) { call.sink *= factor; });
  offer_other_heads(search, "sink",
                    [&](RowCall& call, Index head) { call.sink = search.problem.terms().sinks->at({head}); });
}

}  // namespace attnparity::inline explain
