#include "framework/call/score/fields.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/call/score/step.hpp"

namespace attnparity::inline call {
namespace {

constexpr auto fields = std::to_array<ScoreField>({
    {"scale", "a scale", &ScoreTerms::scale, &scale_step, "", "Multiplies q.k (default: 1 / sqrt(head dim))"},
    {"softcap", "a softcap", &ScoreTerms::softcap, &softcap_step, "", "Scores become X tanh(score / X)"},
    {"bias", "a bias", &ScoreTerms::bias, &bias_step, "bhqk"},
    {"alibi_slopes", "ALiBi", &ScoreTerms::alibi_slopes, &alibi_step, "bh"},
    {"score_mod", "a score_mod", &ScoreTerms::score_mod, &score_mod_step},
    {"sinks", "sinks", &ScoreTerms::sinks, nullptr, "h"},
});

Tensor broadcast(const ScoreField& field, const Tensor& tensor, const Shape& shape) {
  if (!is_float(tensor.dtype())) {
    throw InputError(
        fmt::format("{} must have a floating-point dtype, got {}", field.name, dtype_name(tensor.dtype())));
  }
  Dims dims;
  std::vector<std::string_view> words;
  for (const char letter : field.axes) {
    const std::size_t axis = std::string_view("bhqk").find(letter);
    dims.push_back(shape.mask_shape().dims()[axis]);
    words.emplace_back(std::array{"batch", "heads", "Lq", "Lk"}[axis]);
  }
  if (tensor.broadcasts_to(dims)) return tensor.broadcast_to(dims);
  throw InputError(fmt::format("{} must broadcast to ({}) = {}, got shape {}", field.name, fmt::join(words, ", "),
                               format_dims(dims), format_dims(tensor.shape())));
}

}  // namespace

std::span<const ScoreField> score_fields() { return fields; }

bool ScoreField::is_in(const ScoreTerms& terms) const {
  return std::visit([&](auto own) { return (terms.*own).has_value(); }, member);
}

void ScoreField::remove_from(ScoreTerms& terms) const {
  std::visit([&](auto own) { (terms.*own).reset(); }, member);
}

ScoreTerms resolve(ScoreTerms terms, const Shape& shape) {
  for (const ScoreField& field : fields) {
    if (const auto array = field.as<ScoreField::Array>(); array != nullptr && terms.*array) {
      terms.*array = broadcast(field, *(terms.*array), shape);
    }
    if (field.step != nullptr && field.step->resolve != nullptr) field.step->resolve(terms, shape);
  }
  return terms;
}

std::multimap<std::string, Tensor> parameters_of(const ScoreTerms& terms) {
  std::multimap<std::string, Tensor> parameters;
  for (const ScoreField& field : fields) {
    if (!field.is_in(terms)) continue;
    if (const auto array = field.as<ScoreField::Array>()) parameters.emplace(field.name, *(terms.*array));
    if (const auto expression = field.as<ScoreField::Expression>()) {
      for (const auto& [name, tensor] : (terms.*expression)->tensors()) {
        if (is_float(tensor.dtype())) parameters.emplace(name, tensor.unbroadcast());
      }
    }
  }
  return parameters;
}

Tensor parameter_named(const ScoreTerms& terms, const std::string& name) {
  const auto parameters = parameters_of(terms);
  if (parameters.count(name) > 1 || name == "q" || name == "k" || name == "v") {
    throw InputError(fmt::format("d{0} could be of two tensors: give the score_mod's '{0}' another name", name));
  }
  if (parameters.empty()) {
    throw InputError(fmt::format("d{} cannot be judged: the scores read no tensor '{}'", name, name));
  }
  return find_named("tensor for a gradient", name, parameters, [](const auto& entry) { return entry.first; }).second;
}

}  // namespace attnparity::inline call
