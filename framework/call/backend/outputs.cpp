#include "framework/call/backend/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {
namespace {

Dims shape_of(const TensorId& id, const Problem& problem) {
  if (id == Role::out) return problem.shape().out_dims();
  if (id == Role::lse) return problem.shape().lse_dims();
  return (problem.*std::ranges::find(gradient_tensors, id.role(), &GradientTensor::role)->input)().shape();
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
