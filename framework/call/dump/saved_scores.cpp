#include "framework/call/dump/saved_scores.hpp"

#include "framework/call/dump/upcast.hpp"
#include "framework/call/expression/compile.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {

std::set<std::string> tensors_in_score_mod(const LayerReader& reader, const CallSettings& settings) {
  std::set<std::string> names;
  if (!settings.score_mod) return names;
  for (const std::string& name : expression::tensor_names(expression::Purpose::score, *settings.score_mod)) {
    if (const auto tensor = reader.tensor(name)) names.insert(tensor->name);
  }
  return names;
}

ScoreTerms read_terms(const LayerReader& reader, const CallSettings& settings, const MaskShape& shape) {
  const std::set<std::string> taken = tensors_in_score_mod(reader, settings);
  ScoreTerms terms = settings.terms;
  for (const ScoreField& field : score_fields()) {
    const auto array = field.as<ScoreField::Array>();
    if (array == nullptr || array == &ScoreTerms::bias) continue;
    if (const auto saved = reader.tensor(std::string(field.name)); saved && !taken.contains(saved->name))
      terms.*array = saved->value;
  }
  // It is offered every tensor, so that its error for a misspelt name can suggest the right one.
  if (settings.score_mod) terms.score_mod = ScoreMod(shape, *settings.score_mod, reader.undotted_tensors());
  return terms;
}

bool read_parameter_gradients(const LayerReader& reader, const Problem& problem, std::vector<SavedOutput>& outputs) {
  bool any = false;
  for (const auto& [name, parameter] : parameters_of(problem.terms())) {
    if (TensorId("d" + name).role() != Role::parameter || name == "out") continue;
    for (SavedOutput& output : outputs) {
      std::optional<NamedTensor> saved = reader.own_tensor("d" + name + "." + output.backend);
      if (!saved && (outputs.size() == 1 || output.backend == "out")) saved = reader.own_tensor("d" + name);
      if (!saved) continue;
      const Tensor gradient =
          name == "bias" && problem.terms().bias ? with_batch_of_q(reader, *saved, 3).value : saved->value;
      const bool was_upcast =
          is_float(gradient.dtype()) && size_bytes(gradient.dtype()) > size_bytes(parameter.dtype());
      output.outputs.gradients.parameters.emplace(
          name, was_upcast ? converted_if_exact(gradient, parameter.dtype()) : gradient);
      any = true;
    }
  }
  return any;
}

}  // namespace attnparity::inline call
