#pragma once

#include "framework/record/tolerance.hpp"
#include "reports/json/maybe_const.hpp"

namespace attnparity::json_fields {

void visit(auto& fields, MaybeConst<Tolerance> auto& tolerance) {
  fields.required("case", tolerance.case_name);
  fields.required("a", tolerance.a);
  fields.required("b", tolerance.b);
  fields.required("layer", tolerance.layer);
  fields.required("tensor", tolerance.tensor);
  fields.required("atol", tolerance.atol);
  fields.required("rtol", tolerance.rtol);
  fields.optional("mode", tolerance.mode);
  fields.optional("needed_atol", tolerance.needed_atol);
  fields.optional("faults_judged_wrong", tolerance.faults_judged_wrong);
  fields.optional("faults_let_through", tolerance.faults_let_through);
}

}  // namespace attnparity::json_fields
