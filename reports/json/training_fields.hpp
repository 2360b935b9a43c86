#pragma once

#include "framework/record/training.hpp"
#include "reports/json/maybe_const.hpp"

namespace attnparity {

inline const auto& enumerator_names(TrainingMeasure /*tag*/) { return training_measure_names; }
inline const auto& enumerator_names(TrainingAnswer /*tag*/) { return training_answer_names; }

namespace json_fields {

void visit(auto& fields, MaybeConst<TrainingRun> auto& run) {
  fields.required("implementation", run.implementation);
  fields.required("accumulation", run.accumulation);
  fields.required("seed", run.seed);
  fields.required("loss", run.loss);
  fields.required("gradient_norm", run.gradient_norm);
  fields.optional("metric", run.metric);
}

void visit(auto& fields, MaybeConst<TrainingDifference> auto& difference) {
  fields.required("implementation", difference.implementation);
  fields.required("accumulation", difference.accumulation);
  fields.required("measure", difference.measure);
  fields.required("seeds", difference.seeds);
  fields.optional("mean", difference.mean);
  fields.optional("low", difference.low);
  fields.optional("high", difference.high);
  fields.optional("noise", difference.noise);
  fields.required("answer", difference.answer);
}

void visit(auto& fields, MaybeConst<TrainingRecord> auto& training) {
  fields.required("baseline", training.baseline);
  fields.required("confidence", training.confidence);
  fields.required("margin", training.margin);
  fields.optional("runs", training.runs);
  fields.optional("differences", training.differences);
}

}  // namespace json_fields
}  // namespace attnparity
