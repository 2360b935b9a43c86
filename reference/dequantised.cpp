#include "reference/dequantised.hpp"

#include "framework/call/storage/padding.hpp"

namespace attnparity {

Problem as_dequantised(const Problem& problem, const Dequantised& way) {
  const auto seen = [&](const OperandField& field, const Tensor& exact, bool is_rounded) {
    Resolved call = problem.resolved();
    std::optional<Tensor>& descale = call.operands.storage.*field.descale;
    if (!is_rounded || !descale) return exact;
    descale = descale->to(way.descales ? problem.dtype() : DType::fp32);
    return values_of(call, field, problem.dtype());
  };
  const auto& [q, k, v] = operand_fields;
  return problem.standing_for(seen(q, problem.q(), way.keys), seen(k, problem.k(), way.keys),
                              seen(v, problem.v(), way.values));
}

}  // namespace attnparity
