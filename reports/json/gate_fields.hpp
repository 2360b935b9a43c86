#pragma once

#include "framework/report/gate.hpp"
#include "reports/json/maybe_const.hpp"

namespace attnparity::json_fields {

void visit(auto& fields, MaybeConst<GateRecord> auto& gate) { fields.optional("suite", gate.suite); }

}  // namespace attnparity::json_fields
