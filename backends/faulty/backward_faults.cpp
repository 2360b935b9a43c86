// Faults that leave the forward pass alone.
#include <algorithm>
#include <utility>

#include "backends/faulty/catalogue.hpp"
#include "backends/faulty/mask_plane.hpp"

namespace attnparity::faulty {
namespace {

FaultVariant in_backward(FaultVariant variant) {
  for (Overrides& overrides : variant.shows_on) overrides.emplace_back("gradients=true");
  variant.backward_only = true;
  return variant;
}

FaultVariant with_backward_steps(std::string name, std::string description, const Overrides& shows_on,
                                 const BackwardSteps& steps) {
  return in_backward(
      {std::move(name), std::move(description), {shows_on}, [steps](Call& call) { call.backward = steps; }});
}

/// The mistake of the forward variant `id`, made in the backward pass alone.
FaultVariant moved(const std::vector<Fault>& catalogue, std::string name, std::string_view id) {
  FaultVariant variant = in_backward(find_variant(catalogue, id));
  variant.name = std::move(name);
  variant.description = "in the backward pass, " + variant.description;
  return variant;
}

void assume_causal(Call& call) {
  call.mask = edited(call.mask, [](MaskPlane& plane) {
    for (Index i = 0; i < plane.q_len(); ++i) plane.hide(i, i + plane.kv_len() - plane.q_len() + 1, plane.kv_len());
  });
}

Fault backward_mask(const std::vector<Fault>& forward) {
  return {
      "backward-mask",
      "the backward pass uses another mask than the forward pass",
      {moved(forward, "dropped", "mask-ignored/whole"),
       in_backward(
           {"always-causal", "the backward pass is causal, whatever was asked", {{"seq_len=130"}}, assume_causal}),
       moved(forward, "top-left", "causal-alignment/top-left"),
       moved(forward, "bottom-right", "causal-alignment/bottom-right"),
       moved(forward, "diagonal-lost", "mask-off-by-one/diagonal-lost"),
       moved(forward, "window-wider", "mask-off-by-one/window-wider"),
       moved(forward, "no-window", "mask-ignored/lower-bound"), moved(forward, "documents", "mask-ignored/documents"),
       moved(forward, "transposed", "mask-misindexed/transposed"), moved(forward, "batch-0", "mask-misindexed/batch-0"),
       moved(forward, "tail-dropped", "tail-keys-dropped/tile-64")}};
}

Fault backward_delta() {
  using enum BackwardSteps::Delta;
  const Overrides offset{"seq_len=130", "inputs.values=offset"};
  return {"backward-delta",
          "delta, the rowsum(dO x O) of the backward pass, is dropped or stale",
          {with_backward_steps("dropped", "delta is 0", offset, {.delta = dropped}),
           with_backward_steps("stale-tile", "every tile of 64 queries uses the first one's delta", offset,
                               {.delta = first_tile}),
           with_backward_steps("stale-head", "every head uses the first one's delta", offset, {.delta = first_head}),
           with_backward_steps("64-channels", "delta is summed over the first 64 channels only",
                               {"seq_len=130", "head_dim=80"}, {.delta_channels = 64})}};
}

}  // namespace

void add_backward_faults(std::vector<Fault>& catalogue) {
  const auto add = [&](std::string_view id, FaultVariant variant) {
    std::ranges::find(catalogue, id, &Fault::id)->variants.push_back(std::move(variant));
  };
  const Overrides plain{"seq_len=130"};
  const Overrides grouped{"seq_len=65", "heads=6", "kv_heads=2"};
  add("wrong-scale", moved(catalogue, "backward-default", "wrong-scale/default"));
  add("wrong-scale", moved(catalogue, "backward-one-percent", "wrong-scale/one-percent"));
  add("wrong-scale", with_backward_steps("backward-dq", "dQ is 2% too large", plain, {.dq_factor = 1.02F}));
  add("wrong-scale",
      with_backward_steps("backward-dk", "dK is not multiplied by the scale", plain, {.scale_dk = false}));
  add("softcap", moved(catalogue, "backward-dropped", "softcap/dropped"));
  add("softcap", with_backward_steps("backward-slope", "dS is not multiplied by the cap's derivative",
                                     {"seq_len=130", "inputs=peaked", "softcap=10"}, {.cap_slope = false}));
  add("bias", moved(catalogue, "backward-dropped", "bias/dropped"));
  add("bias", moved(catalogue, "backward-alibi-dropped", "bias/alibi-dropped"));
  add("gqa-mapping", moved(catalogue, "backward-modulo", "gqa-mapping/modulo"));
  add("gqa-mapping", with_backward_steps("backward-lost-head", "the last head of a group adds nothing to dK and dV",
                                         grouped, {.group = BackwardSteps::Group::all_but_last}));
  add("gqa-mapping", with_backward_steps("backward-overwritten", "each head of a group overwrites dK and dV", grouped,
                                         {.group = BackwardSteps::Group::last}));
  catalogue.push_back(backward_mask(catalogue));
  catalogue.push_back(backward_delta());
}

}  // namespace attnparity::faulty
