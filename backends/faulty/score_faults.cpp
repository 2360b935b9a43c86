// Faults in the value of a score.
#include <bit>
#include <cmath>
#include <cstdint>

#include "backends/faulty/catalogue.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::faulty {
namespace {

Fault finite_mask_value() {
  // With two keys a row, all of a row's scores are often far below 0.
  const Overrides negative{"seq_len=130", "mask=sliding-window", "mask.window=2", "head_dim=32", "scale=1e4"};
  const Overrides wide{"seq_len=130", "mask=sliding-window", "mask.window=2", "inputs=peaked", "inputs.deviation=200"};
  return {"finite-mask-value",
          "a finite number stands in for -inf",
          {{"masked-5e4", "hidden scores are -50,000", {negative}, with_steps({.hidden_score = -5e4F})},
           {"masked-1e4", "hidden scores are -10,000", {negative}, with_steps({.hidden_score = -1e4F})},
           {"masked-100", "hidden scores are -100", {wide}, with_steps({.hidden_score = -100})},
           {"maximum-5e4", "the running maximum starts at -50,000", {negative}, with_steps({.first_maximum = -5e4F})},
           {"maximum-0", "the running maximum starts at 0", {wide}, with_steps({.first_maximum = 0})}}};
}

Injection rescaled(double (*wrong)(double scale, Index head_dim)) {
  return [wrong](Call& call) { call.terms.scale = wrong(*call.terms.scale, call.q.size(3)); };
}

double scale_of_padded_dim(double scale, Index head_dim) {
  const auto padded = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(head_dim)));
  return scale == default_scale(head_dim) ? default_scale(padded) : scale;
}

Fault wrong_scale() {
  const Overrides plain{"seq_len=130"};
  const Overrides custom{"seq_len=130", "scale=0.3"};
  const Overrides precise{"seq_len=130", "scale=0.3", "dtype=fp16", "inputs=peaked"};
  return {
      "wrong-scale",
      "the scores are scaled by the wrong factor",
      {{"one", "the scale is 1", {plain}, rescaled([](double, Index) { return 1.0; })},
       {"twice", "the scale is applied twice", {plain}, rescaled([](double scale, Index) { return scale * scale; })},
       {"default", "the caller's scale is replaced by 1/sqrt(D)", {custom}, rescaled([](double, Index head_dim) {
          return default_scale(head_dim);
        })},
       {"padded-dim",
        "the default scale is taken from D padded to a power of two",
        {{"seq_len=130", "head_dim=80"}},
        rescaled(scale_of_padded_dim)},
       {"one-percent", "the scale is 1% too large", {plain, precise}, rescaled([](double scale, Index) {
          return scale * 1.01;
        })},
       {"bf16", "the scale is rounded to bf16", {precise}, rescaled([](double scale, Index) {
          return round_to(scale, DType::bf16);
        })},
       {"per-mille", "the scale is 0.1% too large", {precise}, rescaled([](double scale, Index) {
          return scale * 1.001;
        })}}};
}

Injection cap_by_default(double softcap) {
  return [softcap](Call& call) { call.terms.softcap = call.terms.softcap.value_or(softcap); };
}

Fault softcap() {
  const Overrides wide{"seq_len=130", "inputs=peaked", "inputs.deviation=20"};
  return {"softcap",
          "the softcap is dropped, added, or applied after the bias",
          {{"dropped",
            "the scores are not capped",
            {{"seq_len=130", "inputs=peaked", "softcap=10"}},
            [](Call& call) { call.terms.softcap.reset(); }},
           {"added-30", "a cap of 30 is applied where none was asked for", {wide}, cap_by_default(30)},
           {"added-200", "a cap of 200 is applied where none was asked for", {wide}, cap_by_default(200)},
           {"after-bias",
            "the cap is applied after the bias and ALiBi",
            {{"seq_len=130", "softcap=5", "bias=2"}, {"seq_len=130", "softcap=5", "alibi=true"}},
            with_steps({.cap_after_bias = true})}}};
}

using Term = std::optional<Tensor> ScoreTerms::*;

/// Each element x of the term becomes x * factor + offset, in fp32.
void transform_term(std::optional<Tensor>& term, double factor, double offset) {
  if (!term) return;
  const Tensor distinct = term->unbroadcast();
  std::vector<double> values = distinct.values();
  for (double& x : values) x = x * factor + offset;
  term = Tensor::from_values(DType::fp32, distinct.shape(), values).broadcast_to(term->shape());
}

Injection dropped(Term term) {
  return [term](Call& call) { (call.terms.*term).reset(); };
}

Injection negated(Term term) {
  return [term](Call& call) { transform_term(call.terms.*term, -1, 0); };
}

Injection scaled(Term term) {
  return [term](Call& call) { transform_term(call.terms.*term, *call.terms.scale, 0); };
}

Fault bias() {
  const Overrides biased{"seq_len=130", "bias=true"};
  const Overrides alibi{"seq_len=130", "heads=12", "alibi=true", "mask=causal"};
  return {"bias",
          "a bias or ALiBi is dropped, negated, or scaled with the scores",
          {{"dropped", "the bias is not added", {biased}, dropped(&ScoreTerms::bias)},
           {"negated", "the bias is subtracted", {biased}, negated(&ScoreTerms::bias)},
           {"scaled", "the bias is added before the scale", {biased}, scaled(&ScoreTerms::bias)},
           {"alibi-dropped", "ALiBi is not applied", {alibi}, dropped(&ScoreTerms::alibi_slopes)},
           {"alibi-negated", "ALiBi favours distant keys", {alibi}, negated(&ScoreTerms::alibi_slopes)},
           {"alibi-scaled", "ALiBi is applied before the scale", {alibi}, scaled(&ScoreTerms::alibi_slopes)}}};
}

Injection sink_counted(double times) {
  return [times](Call& call) { transform_term(call.terms.sinks, 1, std::log(times)); };
}

Fault sink_count() {
  const Overrides sinks{"seq_len=130", "sinks=true", "mask=causal"};
  return {"sink-count",
          "a sink is counted more than once, or never",
          {{"twice", "the sink is counted twice", {sinks}, sink_counted(2)},
           {"per-split", "the sink is counted in each of 8 splits", {sinks}, sink_counted(8)},
           {"never", "the sink is left out", {sinks}, dropped(&ScoreTerms::sinks)}}};
}

}  // namespace

std::vector<Fault> score_faults() { return {finite_mask_value(), wrong_scale(), softcap(), bias(), sink_count()}; }

}  // namespace attnparity::faulty
