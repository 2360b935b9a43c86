#pragma once

#include <fmt/format.h>

#include <array>
#include <compare>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/call/problem/problem.hpp"

namespace attnparity::inline call {

/// Of the loss, with respect to the problem's q, k and v, in their shapes and dtype.
struct Gradients {
  std::optional<Tensor> dq = {};
  std::optional<Tensor> dk = {};
  std::optional<Tensor> dv = {};
  /// With respect to some of parameters_of(), by name. Each is summed over the axes along which it has size 1.
  std::map<std::string, Tensor> parameters = {};
};

struct Outputs {
  Tensor out;                      ///< [B, Hq, Lq, Dv], in the problem's dtype.
  std::optional<Tensor> lse = {};  ///< [B, Hq, Lq]: the natural log of the softmax's sum.
  Gradients gradients = {};        ///< Only for a problem with a dout.
};

/// `parameter` is the gradient of one, named with a "d" before its own name. `other` is for a result that is of no
/// tensor of a call, such as a training run's.
enum class Role { out, lse, dq, dk, dv, parameter, other };

constexpr Tokens tokens_of(Role role) { return role == Role::dk || role == Role::dv ? Tokens::keys : Tokens::queries; }

/// Which tensor a result is of. Its name is what files and reports call it.
class TensorId {
 public:
  TensorId(Role role = Role::out) : role_(role), name_(names.at(static_cast<std::size_t>(role))) {}
  explicit TensorId(std::string name);

  Role role() const { return role_; }
  const std::string& name() const { return name_; }
  bool is_gradient() const { return role_ >= Role::dq && role_ != Role::other; }

  bool operator==(const TensorId&) const = default;
  auto operator<=>(const TensorId& other) const { return name_ <=> other.name_; }

  /// In the order of Role.
  static constexpr std::array<std::string_view, 5> names{"out", "lse", "dq", "dk", "dv"};

 private:
  Role role_;
  std::string name_;
};

enum class Gradient { dq, dk, dv };

struct GradientTensor {
  Gradient which;
  Role role;
  std::optional<Tensor> Gradients::* tensor;
  const Tensor& (Problem::*input)() const;
};

/// In the order of Gradient.
inline constexpr std::array<GradientTensor, 3> gradient_tensors{
    {{Gradient::dq, Role::dq, &Gradients::dq, &Problem::q},
     {Gradient::dk, Role::dk, &Gradients::dk, &Problem::k},
     {Gradient::dv, Role::dv, &Gradients::dv, &Problem::v}}};

/// Calls visit(TensorId, tensor) for each one that is there, in the order of Role.
void for_each_tensor(auto& outputs, const auto& visit) {
  visit(TensorId(Role::out), outputs.out);
  if (outputs.lse) visit(TensorId(Role::lse), *outputs.lse);
  for (const GradientTensor& gradient : gradient_tensors) {
    if (auto& tensor = outputs.gradients.*gradient.tensor) visit(TensorId(gradient.role), *tensor);
  }
  for (auto& [name, tensor] : outputs.gradients.parameters) visit(TensorId("d" + name), tensor);
}

/// Null if it is not there.
const Tensor* find_tensor(const Outputs& outputs, const TensorId& id);

/// The shape in which a kernel gives one of out, lse, dq, dk and dv. A packed call's LSE is [Hq, tokens].
Dims stored_dims(const Problem& problem, Role role);
/// From that form to the padded one of Outputs. Throws InputError, which calls it `name`, if its shape is another.
Tensor padded_result(const Problem& problem, Role role, const Tensor& stored, std::string_view name = {});
/// The reverse.
Tensor stored_result(const Problem& problem, Role role, const Tensor& result);

/// Of results that are not malformed, those of `part`: the call's sequences from `first` on. Parameters' are left out.
Outputs outputs_of_part(const Outputs& outputs, const Problem& part, Index first);

/// What is wrong with the first tensor that is not floating point, or whose shape does not fit the problem.
/// Throws InputError for the gradient of a parameter that the problem lacks.
std::optional<std::string> malformed(const Outputs& outputs, const Problem& problem);

}  // namespace attnparity::inline call

// fmt 9, which Debian 12 has, takes format_as only for enums.
template <>
struct fmt::formatter<attnparity::TensorId> : fmt::formatter<fmt::string_view> {
  template <class Context>
  auto format(const attnparity::TensorId& id, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(id.name(), context);
  }
};
