#include "framework/dump/saved_mask.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/mask/dense.hpp"
#include "framework/mask/expression.hpp"
#include "framework/mask/presets.hpp"
#include "framework/numeric/rounding.hpp"

namespace attnparity {
namespace {

/// Which values other than 0 a floating-point mask holds.
struct Entries {
  bool hiding = false;
  bool ones = false;
  bool others = false;
};

Entries classify_entries(const Tensor& mask) {
  constexpr Index run_elems = 4096;
  const double minimum = -float_format(mask.dtype()).max_finite;
  const Tensor stored = mask.unbroadcast();
  const Tensor flat = stored.reshaped({stored.numel()});
  Entries entries;
  std::vector<double> run;
  for (Index first = 0; first < flat.size(0); first += run_elems) {
    run.resize(std::min(run_elems, flat.size(0) - first));
    flat.read({first}, run);
    for (const double value : run) {
      if (value != 0) (value <= minimum ? entries.hiding : value == 1 ? entries.ones : entries.others) = true;
    }
  }
  return entries;
}

void add_part(SavedMask& saved, const std::optional<Mask>& part, std::string description) {
  if (part) saved.mask = saved.mask ? intersect(*saved.mask, *part) : *part;
  saved.parts.push_back(std::move(description));
}

void add_additive_tensor(SavedMask& saved, const NamedTensor& mask, const MaskShape& shape) {
  const Entries entries = classify_entries(mask.value);
  if (!entries.ones && !entries.others) {
    add_part(saved, mask_from_additive(shape, mask.value), "the additive tensor 'mask'");
    return;
  }
  if (!entries.hiding && !entries.others) {
    throw InputError(fmt::format(
        "{} is {} and holds only 0 and 1: save it as bool if 1 means visible, or name it bias if it is added to scores",
        mask.name, dtype_name(mask.value.dtype())));
  }
  if (saved.bias) {
    throw InputError(fmt::format(
        "{} holds values other than 0, -inf and its dtype's minimum, and there is a bias too: save their sum as bias",
        mask.name));
  }
  saved.bias = mask.value;  // Problem hides the keys that a bias hides.
  add_part(saved, std::nullopt, "the tensor 'mask', added to the scores");
}

void add_tensor(SavedMask& saved, const NamedTensor& mask, const MaskShape& shape) {
  if (!mask.value.broadcasts_to(shape.dims())) {
    throw InputError(fmt::format("{} must broadcast to (batch, heads, Lq, Lk) = {}, got shape {}", mask.name,
                                 format_dims(shape.dims()), format_dims(mask.value.shape())));
  }
  if (mask.value.dtype() == DType::boolean) {
    add_part(saved, mask_from_tensor(shape, mask.value), "the boolean tensor 'mask'");
  } else if (is_float(mask.value.dtype())) {
    add_additive_tensor(saved, mask, shape);
  } else {
    throw InputError(fmt::format("{} must be bool (true = visible) or floating-point (added to the scores), got {}",
                                 mask.name, dtype_name(mask.value.dtype())));
  }
}

/// Returns the names of the dump's tensors that the expression reads.
std::set<std::string> add_expression(SavedMask& saved, const LayerReader& reader, const std::string& source,
                                     const MaskShape& shape) {
  std::set<std::string> named;
  for (const std::string& name : expression_names(source)) {
    if (reader.tensor(name)) named.insert(name);
  }
  // It is offered every tensor, so that its error for a misspelt name can suggest the right one.
  const Mask mask = expression_mask(shape, source, reader.undotted_tensors());
  add_part(saved, mask, fmt::format("`{}`", mask.rule().describe()));
  return named;
}

}  // namespace

SavedMask read_mask(const LayerReader& reader, const CallSettings& settings, const MaskShape& shape) {
  SavedMask saved;
  if (const auto bias = reader.tensor("bias")) saved.bias = bias->value;
  if (settings.causal) {
    add_part(saved, causal_mask(shape, *settings.causal), fmt::format("causal ({})", alignment_name(*settings.causal)));
  }
  std::set<std::string> in_expression;
  if (settings.mask) in_expression = add_expression(saved, reader, *settings.mask, shape);
  // An expression that reads the tensor says what it means: `~mask[q_idx, kv_idx]`, `mask[b, kv_idx] == 1`.
  if (const auto mask = reader.tensor("mask"); mask && !in_expression.contains("mask")) add_tensor(saved, *mask, shape);
  return saved;
}

}  // namespace attnparity
