#pragma once

#include "framework/record/gate.hpp"
#include "reports/json/maybe_const.hpp"

namespace attnparity::json_fields {

void visit(auto& fields, MaybeConst<Shard> auto& shard) {
  fields.required("index", shard.index);
  fields.required("count", shard.count);
}

void visit(auto& fields, MaybeConst<Consistency> auto& consistency) {
  fields.required("case", consistency.case_name);
  fields.required("backend", consistency.backend);
  fields.optional("repeatable", consistency.repeatable);
  fields.optional("batch_invariant", consistency.batch_invariant);
}

/// The fields that say which result a record is about.
void visit_place(auto& fields, auto& record) {
  fields.required("case", record.case_name);
  fields.required("backend", record.backend);
  fields.required("tensor", record.tensor);
}

void visit(auto& fields, MaybeConst<Measurement> auto& measurement) {
  visit_place(fields, measurement);
  fields.required("error", measurement.mean_abs);
  fields.required("spread", measurement.standard_error);
  fields.required("hash", measurement.hash);
  fields.required("case_hash", measurement.case_hash);
  fields.optional("source", measurement.source);
  fields.optional("repeatable", measurement.repeatable);
  fields.optional("failure", measurement.failure);
}

void visit(auto& fields, MaybeConst<Witness> auto& witness) {
  fields.required("case", witness.case_name);
  fields.required("backend", witness.backend);
}

void visit(auto& fields, MaybeConst<BaselineComparison> auto& comparison) {
  visit_place(fields, comparison);
  fields.required("change", comparison.change);
  fields.optional("error", comparison.error);
  fields.optional("baseline_error", comparison.baseline_error);
  fields.optional("allowed_error", comparison.allowed_error);
  fields.optional("accepted", comparison.is_accepted);
}

void visit(auto& fields, MaybeConst<Objection> auto& objection) {
  visit_place(fields, objection);
  fields.required("reason", objection.reason);
  fields.optional("replay", objection.replay);
  fields.optional("demand", objection.demand);
}

void visit(auto& fields, MaybeConst<Condition> auto& condition) {
  fields.required("axis", condition.axis);
  fields.required("text", condition.text);
}

void visit(auto& fields, MaybeConst<Common> auto& common) {
  fields.required("backend", common.backend);
  fields.required("text", common.text);
  fields.required("conditions", common.conditions);
  fields.optional("after", common.after);
  fields.required("cases", common.cases);
  fields.optional("causes", common.causes);
  fields.optional("smallest", common.smallest);
  fields.optional("tensor", common.tensor);
  fields.optional("worst", common.worst);
  fields.optional("replay", common.replay);
}

void visit(auto& fields, MaybeConst<KindTally> auto& kind) {
  fields.required("backend", kind.backend);
  fields.required("axis", kind.axis);
  fields.required("level", kind.level);
  fields.required("passed", kind.passed);
  fields.required("failed", kind.failed);
}

void visit(auto& fields, MaybeConst<GateRecord> auto& gate) {
  fields.required("suite", gate.suite);
  fields.required("run_hash", gate.run_hash);
  fields.optional("replay", gate.replay);
  fields.required("shard", gate.shard);
  fields.required("cases", gate.cases);
  fields.required("objections", gate.objections);
  fields.optional("baseline", gate.comparisons);
  fields.optional("consistency", gate.consistency);
  fields.optional("measurements", gate.measurements);
  fields.optional("witnesses", gate.witnesses);
  fields.optional("accepted_failures", gate.accepted_failures);
  fields.optional("require", gate.demands);
  fields.optional("against", gate.against);
  fields.optional("common", gate.common);
  fields.optional("kinds", gate.kinds);
}

}  // namespace attnparity::json_fields
