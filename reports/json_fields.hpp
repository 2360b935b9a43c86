#pragma once

#include "framework/record/report.hpp"
#include "reports/json/gate_fields.hpp"
#include "reports/json/model_fields.hpp"
#include "reports/json/tolerance_fields.hpp"

/// The JSON form of each struct of a Report, stated once for the writer and the reader. A `required` field is in
/// every report of this format version. An `optional` one is always written too, but keeps its default when absent.
/// One that is `if_known` is left out while it has its default.
namespace attnparity::json_fields {

void visit(auto& fields, MaybeConst<WorstElement> auto& worst) {
  fields.optional("index", worst.index);
  fields.optional("got", worst.got);
  fields.optional("expected", worst.expected);
  fields.optional("allowed", worst.allowed);
}

void visit(auto& fields, MaybeConst<UlpDistribution> auto& ulps) {
  fields.optional("p50", ulps.p50);
  fields.optional("p99", ulps.p99);
  fields.optional("p999", ulps.p999);
  fields.optional("histogram", ulps.histogram);
}

void visit(auto& fields, MaybeConst<ErrorMap> auto& map) {
  fields.optional("heads_per_cell", map.heads_per_cell);
  fields.optional("rows_per_cell", map.rows_per_cell);
  fields.optional("cells", map.cells);
}

void visit(auto& fields, MaybeConst<Stats> auto& stats) {
  fields.required("max_abs", stats.max_abs);
  fields.required("max_rel", stats.max_rel);
  fields.required("rel_l2", stats.rel_l2);
  fields.required("max_ulp", stats.max_ulp);
  fields.required("budget_used", stats.budget_used);
  fields.optional("max_row_ulp", stats.max_row_ulp);
  fields.optional("mean_abs", stats.mean_abs);
  fields.optional("bias", stats.bias);
  fields.optional("correctly_rounded_fraction", stats.correctly_rounded_fraction);
  fields.optional("elements", stats.elements);
  fields.optional("non_finite", stats.non_finite);
  fields.optional("empty_rows", stats.empty_rows);
  fields.optional("empty_rows_max_abs", stats.empty_rows_max_abs);
  fields.optional("worst", stats.worst);
  fields.optional("ulp", stats.ulp);
  fields.optional("row_ulp", stats.row_ulp);
  fields.optional("budget_histogram", stats.budget_histogram);
  fields.optional("map", stats.map);
}

void visit(auto& fields, MaybeConst<TestOutcome> auto& test) {
  fields.optional("name", test.name);
  fields.optional("budget_used", test.budget_used);
}

void visit(auto& fields, MaybeConst<Cause> auto& cause) {
  fields.required("id", cause.id);
  fields.required("text", cause.text);
}

void visit(auto& fields, MaybeConst<Where> auto& where) {
  fields.if_known("batches", where.batches);
  fields.if_known("heads", where.heads);
  fields.if_known("rows", where.rows);
  fields.if_known("channels", where.channels);
  fields.if_known("keys", where.keys);
}

void visit(auto& fields, MaybeConst<Result> auto& result) {
  fields.required("case", result.case_name);
  fields.required("backend", result.backend);
  fields.required("device", result.device);
  fields.required("profile", result.profile);
  fields.required("layer", result.layer);
  fields.required("tensor", result.tensor);
  fields.optional("problem", result.problem);
  fields.required("verdict", result.verdict);
  fields.optional("reason", result.reason);
  fields.required("stats", result.stats);
  fields.optional("tests", result.tests);
  fields.required("causes", result.causes);
  if (result.verdict == Verdict::fail) fields.optional("where", result.where);
  fields.remarks(result.remarks);
  fields.optional("replay", result.replay);
  fields.optional("budget_is_blind", result.budget_is_blind);
  fields.optional("known", result.is_known);
}

void visit(auto& fields, MaybeConst<Pair> auto& pair) {
  fields.required("case", pair.case_name);
  fields.required("a", pair.a);
  fields.required("b", pair.b);
  fields.required("layer", pair.layer);
  fields.required("mode", pair.mode);
  fields.required("mismatch_fraction", pair.mismatch.mismatch_fraction);
  fields.required("max_abs", pair.mismatch.max_abs);
  fields.required("max_rel", pair.mismatch.max_rel);
  fields.required("bit_identical", pair.mismatch.bit_identical);
  fields.optional("rel_l2", pair.mismatch.rel_l2);
  fields.optional("mismatches", pair.mismatch.mismatches);
  fields.optional("elements", pair.mismatch.elements);
  fields.optional("atol", pair.mismatch.closeness.atol);
  fields.optional("rtol", pair.mismatch.closeness.rtol);
}

void visit(auto& fields, MaybeConst<Curve> auto& curve) {
  fields.optional("backend", curve.backend);
  fields.optional("rel_l2", curve.rel_l2);
  fields.optional("logits_rel_l2", curve.logits_rel_l2);
  fields.optional("loss", curve.loss);
  fields.optional("leaves_band_at", curve.leaves_band_at);
}

void visit(auto& fields, MaybeConst<Amplification> auto& amplification) {
  fields.optional("case", amplification.case_name);
  fields.optional("curves", amplification.curves);
  fields.optional("band_low", amplification.band_low);
  fields.optional("band_high", amplification.band_high);
  fields.optional("noise_stacks", amplification.noise_stacks);
  fields.optional("reference_loss", amplification.reference_loss);
  fields.optional("band_loss_difference", amplification.band_loss_difference);
  fields.optional("is_between_runs", amplification.is_between_runs);
}

void visit(auto& fields, MaybeConst<MaskGrid> auto& grid) {
  fields.optional("queries_per_cell", grid.queries_per_cell);
  fields.optional("keys_per_cell", grid.keys_per_cell);
  fields.optional("rows", grid.rows);
}

void visit(auto& fields, MaybeConst<MaskPicture> auto& picture) {
  fields.optional("q_len", picture.q_len);
  fields.optional("kv_len", picture.kv_len);
  fields.optional("variants", picture.variants);
  fields.optional("visible", picture.visible);
  fields.optional("blocks", picture.blocks);
}

void visit(auto& fields, MaybeConst<MaskComparison> auto& comparison) {
  fields.optional("a", comparison.a);
  fields.optional("b", comparison.b);
  fields.optional("pairs", comparison.pairs);
  fields.optional("only_in_a", comparison.only_in_a);
  fields.optional("only_in_b", comparison.only_in_b);
  fields.optional("first_disagreements", comparison.first_disagreements);
  fields.optional("disagreements", comparison.disagreements);
}

void visit(auto& fields, MaybeConst<CaseAudit> auto& mask) {
  fields.optional("case", mask.case_name);
  fields.optional("description", mask.audit.description);
  fields.optional("visible_pairs", mask.audit.visible_pairs);
  fields.optional("empty_rows", mask.audit.empty_rows);
  fields.optional("empty_blocks", mask.audit.empty_blocks);
  fields.optional("partial_blocks", mask.audit.partial_blocks);
  fields.optional("full_blocks", mask.audit.full_blocks);
  fields.optional("comparisons", mask.audit.comparisons);
  fields.optional("picture", mask.audit.picture);
}

void visit(auto& fields, MaybeConst<Finding> auto& finding) {
  fields.optional("question", finding.question);
  fields.optional("answer", finding.answer);
}

void visit(auto& fields, MaybeConst<Provenance> auto& provenance) {
  fields.optional("version", provenance.version);
  fields.optional("title", provenance.title);
  fields.optional("replay", provenance.replay);
  fields.optional("seed", provenance.seed);
}

void visit(auto& fields, MaybeConst<Asked> auto& item) {
  fields.required("kind", item.kind);
  fields.required("name", item.name);
  fields.optional("reason", item.reason);
  fields.optional("remedy", item.remedy);
  fields.optional("excused", item.excused);
  fields.optional("backends", item.backends);
  fields.optional("layer", item.layer);
}

void visit(auto& fields, MaybeConst<Report> auto& report) {
  fields.optional("provenance", report.provenance);
  fields.optional("findings", report.findings);
  fields.optional("notes", report.notes);
  fields.optional("asked", report.asked);
  fields.required("results", report.results);
  fields.required("pairs", report.pairs);
  fields.optional("tolerances", report.tolerances);
  fields.optional("gate", report.gate);
  fields.optional("model", report.model);
  fields.optional("amplifications", report.amplifications);
  fields.optional("mask_audits", report.mask_audits);
}

}  // namespace attnparity::json_fields
