#include "framework/call/backend/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/call/storage/padding.hpp"

namespace attnparity::inline call {
namespace {

Dims shape_of(const TensorId& id, const Problem& problem) {
  const Shape& shape = problem.shape();
  if (id == Role::out) return shape.out_dims();
  if (id == Role::lse) return shape.lse_dims();
  if (id == Role::dq) return shape.q_dims();
  return id == Role::dk ? shape.k_dims() : shape.v_dims();
}

/// A gradient is a sum only along axes over which its parameter is broadcast.
std::optional<std::string> misfit(const std::string& name, const Tensor& gradient, const Tensor& parameter) {
  const Tensor stored = parameter.unbroadcast();
  Dims padded = gradient.shape();
  if (gradient.rank() < stored.rank()) padded.insert(padded.begin(), stored.rank() - gradient.rank(), 1);
  if (is_float(gradient.dtype()) && gradient.broadcasts_to(parameter.shape()) && stored.broadcasts_to(padded))
    return std::nullopt;
  return fmt::format("d{0} must be floating point with the shape of {0}, {1}, got {2} {3}", name,
                     format_dims(stored.shape()), dtype_name(gradient.dtype()), format_dims(gradient.shape()));
}

}  // namespace

TensorId::TensorId(std::string name)
    : role_(static_cast<Role>(std::ranges::find(names, name) - names.begin())), name_(std::move(name)) {
  if (role_ == Role::parameter && !name_.starts_with('d')) role_ = Role::other;
}

const Tensor* find_tensor(const Outputs& outputs, const TensorId& id) {
  const Tensor* found = nullptr;
  for_each_tensor(outputs, [&](const TensorId& own, const Tensor& tensor) { found = own == id ? &tensor : found; });
  return found;
}

Dims stored_dims(const Problem& problem, Role role) {
  const Operands& stored = problem.stored();
  if (!is_scattered(stored.storage, tokens_of(role))) return shape_of(role, problem);
  if (role == Role::lse) return {stored.q.size(1), stored.q.size(0)};
  if (role == Role::out) return {stored.q.size(0), stored.q.size(1), problem.shape().value_dim};
  return (role == Role::dq ? stored.q : role == Role::dk ? stored.k : stored.v).shape();
}

Tensor padded_result(const Problem& problem, Role role, const Tensor& stored, std::string_view name) {
  if (!is_scattered(problem.stored().storage, tokens_of(role))) return stored;
  if (const Dims dims = stored_dims(problem, role); stored.shape() != dims) {
    throw InputError(fmt::format(
        "{} must have the shape ({}) = {}, got {}", name.empty() ? TensorId(role).name() : std::string(name),
        role == Role::lse ? "heads, tokens" : "tokens, heads, dim", format_dims(dims), format_dims(stored.shape())));
  }
  if (role != Role::lse) return padded(problem.resolved(), tokens_of(role), stored);
  const Tensor column = padded(problem.resolved(), Tokens::queries, stored.permuted({1, 0}).unsqueezed(2));
  return column.permuted({0, 2, 1, 3}).reshaped({column.size(0), column.size(2), column.size(1)}).permuted({0, 2, 1});
}

Tensor stored_result(const Problem& problem, Role role, const Tensor& result) {
  if (!is_scattered(problem.stored().storage, tokens_of(role))) return result;
  Dims dims = stored_dims(problem, role);
  if (role != Role::lse) {
    dims.back() = result.size(3);
    return stored_as(problem.resolved(), tokens_of(role), result, Tensor::zeros(result.dtype(), dims));
  }
  const Tensor like = Tensor::zeros(result.dtype(), {dims[1], dims[0], 1});
  return stored_as(problem.resolved(), Tokens::queries, result.unsqueezed(3), like).permuted({1, 0, 2}).reshaped(dims);
}

Outputs outputs_of_part(const Outputs& outputs, const Problem& part, Index first) {
  Outputs own = outputs;
  own.gradients.parameters.clear();
  for_each_tensor(own, [&](const TensorId& id, Tensor& tensor) {
    const Dims dims = shape_of(id, part);
    tensor = tensor.sliced(0, first, first + dims[0]).sliced(2, 0, dims[2]);
  });
  return own;
}

std::optional<std::string> malformed(const Outputs& outputs, const Problem& problem) {
  std::optional<std::string> fault;
  for (const auto& [name, gradient] : outputs.gradients.parameters) {
    if (!fault) fault = misfit(name, gradient, parameter_named(problem.terms(), name));
  }
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor& tensor) {
    if (id.role() == Role::parameter) return;
    const Dims shape = shape_of(id, problem);
    if (fault || (tensor.shape() == shape && is_float(tensor.dtype()))) return;
    fault = fmt::format("{} must be floating point with shape {}, got {} {}", id, format_dims(shape),
                        dtype_name(tensor.dtype()), format_dims(tensor.shape()));
  });
  return fault;
}

}  // namespace attnparity::inline call
