#include "framework/explain/diagnosis/sub_problem.hpp"

#include <algorithm>
#include <numeric>

#include "framework/call/storage/padding.hpp"

namespace attnparity::inline explain {
namespace {

using Group = std::vector<const RowCall*>;

std::vector<Group> group_by_head(std::span<const RowCall> calls) {
  std::vector<Group> groups;
  for (const RowCall& call : calls) {
    const auto shared = [](const RowCall& of) { return std::tie(of.keys, of.values, of.descales, of.descale_factors); };
    const auto group =
        std::ranges::find_if(groups, [&](const Group& known) { return shared(*known[0]) == shared(call); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&call);
  }
  return groups;
}

/// Writes the bias that gives the row its weights. The entry past the last key is for a key and value of 0, which
/// holds the sink. Returns the factor for the backend's output: weights that sum to over 1 are no softmax, so both
/// they and the output are divided by a power of two, which changes no rounding.
double write_bias(const RowCall& call, std::span<double> bias) {
  if (call.weights.empty()) {
    std::vector<double> terms(call.key_count());
    if (call.later_steps != nullptr)  // What they change is a bias to these very scores.
      std::ranges::transform(call.scores(), call.own_scores(), terms.begin(), std::minus{});
    call.add_terms(terms);
    for (Index j = 0; j < call.key_count(); ++j) bias[j] = call.visible[j] != 0 ? terms[j] : -infinity;
    bias.back() = call.sink;
    return 1;
  }
  const double mass = std::reduce(call.weights.begin(), call.weights.end());
  // A sum that is 1 but for fp64's rounding, 1e-16 a key, is left as it is.
  const double factor = std::exp2(-std::max(0.0, std::ceil(std::log2(mass) - 1e-12)));
  std::vector<double> capped = call.scaled_dots();
  call.apply_cap(capped);
  for (Index j = 0; j < call.key_count(); ++j) {
    const double logit = std::log(call.weights[j] * factor) + call.weights_lse;
    bias[j] = call.weights[j] > 0 ? logit - capped[j] : -infinity;
  }
  bias.back() = std::log(std::max(0.0, 1 - mass * factor)) + call.weights_lse;
  return factor;
}

/// `values`, stored in the dtypes of the call that failed, and with the rows' descales: its budgets depend on both.
Operands quantised_like(const Problem& failed, const Operands& values, const std::vector<Group>& groups) {
  Operands operands = values;
  for (std::size_t i = 0; const OperandField& field : operand_fields) {
    const Tensor held = Tensor::zeros(DType::fp64, {std::ssize(groups), 1});
    const Tensor used = held.clone();
    for (Index b = 0; const Group& group : groups) {
      held.set({b, 0}, group[0]->descales[i]);
      used.set({b++, 0}, group[0]->descales[i] * group[0]->descale_factors[i]);
    }
    ++i;
    operands.storage.*field.descale = used;
    if (!is_scaled(failed.stored(), field)) continue;
    const Tensor& own = values.*field.tensor;
    Resolved blank{{}, {.batch = own.size(0), .q_len = values.q.size(2), .kv_len = values.k.size(2)}};
    blank.operands.*field.tensor = Tensor::zeros((failed.stored().*field.tensor).dtype(), own.shape());
    blank.operands.storage.*field.descale = held;
    operands.*field.tensor = operand_for(blank, field, own);
    const bool has_none = !(failed.stored().storage.*field.descale) && bit_identical(held, used);
    if (has_none) (operands.storage.*field.descale).reset();
  }
  return operands;
}

}  // namespace

double judging_effort(std::span<const RowCall> calls) {
  return static_cast<double>(4 * calls.size() + 100 * group_by_head(calls).size());
}

std::vector<Result> judge_rows(const Failure& failure, std::span<const RowCall> calls) {
  const Shape& shape = failure.shape();
  const Problem& failed = failure.problem();
  const std::vector<Group> groups = group_by_head(calls);
  const Index batch = std::ssize(groups);
  const Index rows = std::ssize(*std::ranges::max_element(groups, {}, &Group::size));
  const Index keys = std::ranges::max_element(calls, {}, &RowCall::key_count)->key_count() + 1;
  const Tensor q = Tensor::zeros(failed.q().dtype(), {batch, 1, rows, shape.head_dim});
  const Tensor k = Tensor::zeros(failed.k().dtype(), {batch, 1, keys, shape.head_dim});
  const Tensor v = Tensor::zeros(failed.v().dtype(), {batch, 1, keys, shape.value_dim});
  const Tensor bias = Tensor::full(DType::fp64, {batch, 1, rows, keys}, -infinity);
  const Tensor kept = Tensor::zeros(DType::u8, {batch, 1, rows, failed.dropout() ? keys : 0});
  // No dropout has a factor of 1 or less, so there it is raised, with the output, by a power of two.
  const double raised =
      failed.dropout() ? std::exp2(std::max(0, -std::ilogb(std::nextafter(calls[0].kept_factor, 0.0)))) : 1;
  // A shifted output is no longer a number of its type. The judge still allows it the rounding of the inputs' type.
  const DType out_dtype = calls[0].shift.empty() ? failure.outputs.out.dtype() : DType::fp64;
  Outputs outputs{Tensor::zeros(out_dtype, {batch, 1, rows, shape.value_dim})};
  if (failure.outputs.lse) outputs.lse = Tensor::zeros(failure.outputs.lse->dtype(), {batch, 1, rows});

  for (Index b = 0; b < batch; ++b) {
    k.sliced(0, b, b + 1).sliced(2, 0, groups[b][0]->key_count()).assign(groups[b][0]->keys->source);
    v.sliced(0, b, b + 1).sliced(2, 0, groups[b][0]->key_count()).assign(groups[b][0]->values->source);
    for (Index i = 0; i < std::ssize(groups[b]); ++i) {
      const RowCall& call = *groups[b][i];
      q.write({b, 0, i}, call.query);
      double* bias_row = bias.data<double>() + bias.offset_elems({b, 0, i});
      const double factor = raised * write_bias(call, {bias_row, bias_row + keys});
      std::ranges::copy(call.kept, kept.data<std::uint8_t>() + kept.offset_elems({b, 0, i}));
      std::vector<double> got = call.got;
      for (Index c = 0; c < shape.value_dim; ++c) got[c] = (got[c] - (call.shift.empty() ? 0 : call.shift[c])) * factor;
      outputs.out.write({b, 0, i}, got);
      if (outputs.lse) outputs.lse->set({b, 0, i}, call.got_lse);
    }
  }
  ScoreTerms terms{.scale = calls[0].scale, .bias = bias};
  if (calls[0].cap > 0) terms.softcap = calls[0].cap;
  Problem problem(quantised_like(failed, {q, k, v, {}, failed.dtype()}, groups), {}, terms);
  if (failed.dropout()) problem = problem.with_dropout({1 - 1 / (raised * calls[0].kept_factor), kept});
  return judge_outputs(*failure.make_oracle(problem), failure.profile, outputs, failure.options);
}

}  // namespace attnparity::inline explain
