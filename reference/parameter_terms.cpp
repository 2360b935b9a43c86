#include "reference/parameter_terms.hpp"

#include "framework/base/core/interruption.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity {
namespace {

/// From an offset in a parameter's full shape to one in its gradient's.
class Summation {
 public:
  Summation(const Dims& full, const Dims& summed)
      : full_(full),
        strides_(
            Tensor(nullptr, nullptr, DType::fp64, summed, row_major_strides(summed)).broadcast_to(full).strides()) {}

  Index operator()(Index offset) const {
    Index element = 0;
    for (auto axis = std::ssize(full_) - 1; axis >= 0; offset /= full_[axis--])
      element += offset % full_[axis] * strides_[axis];
    return element;
  }

 private:
  Dims full_;
  Dims strides_;
};

}  // namespace

void for_each_parameter_term(const ParameterGradient& gradient,
                             const std::function<void(const ParameterTerm&)>& visit) {
  const auto& [problem, model, out, name, summed] = gradient;
  const Shape& shape = problem.shape();
  const Summation element_of(parameter_named(problem.terms(), name).shape(), summed);
  const bool is_sinks = name == "sinks" && problem.terms().sinks;
  const Index group = shape.q_heads / shape.kv_heads;
  BackwardHead head;
  BackwardStrip strip;
  for (Index kv_head = 0; kv_head < shape.batch * shape.kv_heads; ++kv_head) {
    head.pack(problem, kv_head / shape.kv_heads, kv_head % shape.kv_heads, false);
    for (const RowRange& range : ranges_by_head(shape, kv_head * group, group)) {
      strip.start(problem, model, head, range, {.finds_flips = out.has_value(), .parameter = name});
      for (Index i = 0; i < range.count; ++i) {
        throw_if_interrupted();
        QueryStats query;
        const PairRow pairs = strip.survey(i, query);
        const Index row = range.number(shape, i);
        if (out && query.keys > 0) query.delta_shift = strip.delta_shift(*out, i, query.delta);
        if (is_sinks && query.sink_p > 0) {
          visit({element_of(range.h), row, query, query.sink_p, 0, {std::log(query.sink_p), query.sink_width}, {1}});
        }
        for (const auto& [j, offset, derivative] : strip.strip().scored().uses) {
          const double moved = moved_residual(pairs, j, query);
          if (pairs.p[j] == 0 && moved == 0) continue;
          const Bounded score = pairs.p[j] == 0 ? Bounded{} : Bounded{pairs.scores[j], pairs.widths[j]};
          visit({element_of(offset), row, query, pairs.p[j], pairs.dp[j], score, derivative,
                 query.dp_width * pairs.value_norms[j], moved});
        }
      }
    }
  }
}

}  // namespace attnparity
