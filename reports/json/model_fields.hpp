#pragma once

#include "framework/record/model.hpp"
#include "reports/json/maybe_const.hpp"
#include "reports/json/training_fields.hpp"

namespace attnparity::json_fields {

void visit(auto& fields, MaybeConst<LogitComparison> auto& logits) {
  fields.required("a", logits.a);
  fields.required("b", logits.b);
  fields.required("tokens", logits.tokens);
  fields.required("max_abs", logits.max_abs);
  fields.required("mean_abs", logits.mean_abs);
  fields.required("top1_agreement", logits.top1_agreement);
  fields.required("mean_kl", logits.mean_kl);
  fields.required("max_kl", logits.max_kl);
}

void visit(auto& fields, MaybeConst<Divergence> auto& divergence) {
  fields.required("a", divergence.a);
  fields.required("b", divergence.b);
  fields.required("sequence", divergence.sequence);
  fields.required("step", divergence.step);
  fields.required("token_a", divergence.token_a);
  fields.required("token_b", divergence.token_b);
  fields.optional("text_a", divergence.text_a);
  fields.optional("text_b", divergence.text_b);
  fields.optional("margin", divergence.margin);
  fields.optional("noise", divergence.noise);
  fields.required("near_tie", divergence.near_tie);
}

void visit(auto& fields, MaybeConst<MaskMisreading> auto& misreading) {
  fields.required("layer", misreading.layer);
  fields.required("extra_pairs", misreading.extra_pairs);
  fields.required("missing_pairs", misreading.missing_pairs);
  fields.required("first_pair", misreading.first_pair);
}

void visit(auto& fields, MaybeConst<ImplementationRecord> auto& implementation) {
  fields.required("name", implementation.name);
  fields.optional("first_bad_layer", implementation.first_bad_layer);
  fields.optional("first_bad_step", implementation.first_bad_step);
  fields.optional("repeatable", implementation.repeatable);
  fields.optional("loss", implementation.loss);
  fields.optional("masks_probed", implementation.masks_probed);
  fields.optional("mask_misreading", implementation.mask_misreading);
  fields.optional("decoding_steps", implementation.decoding_steps);
}

void visit(auto& fields, MaybeConst<LayerGradients> auto& layer) {
  fields.optional("norm", layer.norm);
  fields.required("dq_rel_l2", layer.dq_rel_l2);
  fields.required("dk_rel_l2", layer.dk_rel_l2);
  fields.required("dv_rel_l2", layer.dv_rel_l2);
}

void visit(auto& fields, MaybeConst<ModelGradients> auto& gradients) {
  fields.required("name", gradients.name);
  fields.optional("norm", gradients.norm);
  fields.required("rel_l2", gradients.rel_l2);
  fields.optional("layers", gradients.layers);
}

void visit(auto& fields, MaybeConst<FirstDifference> auto& difference) {
  fields.optional("layer", difference.layer);
  fields.required("tensor", difference.tensor);
}

void visit(auto& fields, MaybeConst<PromotedPair> auto& pair) {
  fields.required("a", pair.a);
  fields.required("b", pair.b);
  fields.optional("rel_l2", pair.rel_l2);
  fields.optional("limits", pair.limits);
  fields.optional("output_rel_l2", pair.output_rel_l2);
  fields.optional("output_limit", pair.output_limit);
}

void visit(auto& fields, MaybeConst<RunsRecord> auto& runs) {
  fields.optional("covers", runs.covers);
  fields.optional("difference", runs.difference);
  fields.optional("first_difference", runs.first_difference);
  fields.optional("promoted", runs.promoted);
}

void visit(auto& fields, MaybeConst<ModelRecord> auto& model) {
  fields.optional("name", model.name);
  fields.optional("layers", model.layers);
  fields.optional("implementations", model.implementations);
  fields.optional("reference_loss", model.reference_loss);
  fields.optional("logits", model.logits);
  fields.optional("noise_logits", model.noise_logits);
  fields.optional("divergences", model.divergences);
  fields.optional("gradients", model.gradients);
  fields.optional("runs", model.runs);
  fields.optional("training", model.training);
}

}  // namespace attnparity::json_fields
