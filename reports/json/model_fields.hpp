#pragma once

#include "framework/report/model.hpp"
#include "reports/json/maybe_const.hpp"

namespace attnparity::json_fields {

void visit(auto& fields, MaybeConst<ModelRecord> auto& model) { fields.optional("name", model.name); }

}  // namespace attnparity::json_fields
