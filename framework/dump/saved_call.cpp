#include "framework/dump/saved_call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/dump/saved_mask.hpp"

namespace attnparity {
namespace {

Tensor read_input(const LayerReader& reader, const std::string& name, const Layout& layout) {
  const NamedTensor input = reader.tensor(name).value();
  if (input.value.rank() != 4) {
    throw InputError(fmt::format("{} must have 4 axes ({}), got shape {}", input.name, layout.name,
                                 format_dims(input.value.shape())));
  }
  return layout.to_bhsd(input.value);
}

std::optional<Tensor> read_term(const LayerReader& reader, const std::string& name) {
  const auto term = reader.tensor(name);
  return term ? std::optional(term->value) : std::nullopt;
}

void require_float(const NamedTensor& tensor) {
  if (is_float(tensor.value.dtype())) return;
  throw InputError(
      fmt::format("{} must have a floating-point dtype, got {}", tensor.name, dtype_name(tensor.value.dtype())));
}

Tensor fit_out(const NamedTensor& out, const Problem& problem, const Layout& layout) {
  require_float(out);
  const Dims wanted = layout.stored_dims(problem.shape().out_dims());
  if (out.value.shape() != wanted) {
    throw InputError(fmt::format("{} must have the shape {} that q and v give it as {}, got {}", out.name,
                                 format_dims(wanted), layout.name, format_dims(out.value.shape())));
  }
  return layout.to_bhsd(out.value);
}

/// Most kernels return (batch, heads, Lq) whatever their inputs' layout, so that reading comes first.
Tensor fit_lse(const NamedTensor& lse, const Problem& problem, const Layout& layout) {
  require_float(lse);
  const Dims wanted = problem.shape().lse_dims();
  if (lse.value.shape() == wanted) return lse.value;
  if (lse.value.shape() == layout.stored_dims(wanted)) return layout.to_bhsd(lse.value);
  throw InputError(fmt::format("{} must have the shape (batch, heads, Lq) = {}, got {}", lse.name, format_dims(wanted),
                               format_dims(lse.value.shape())));
}

std::vector<SavedOutput> read_outputs(const LayerReader& reader, const CallSettings& settings, const Problem& problem) {
  const std::vector<std::string>& suffixes = reader.layer().output_suffixes;
  std::vector<SavedOutput> outputs;
  for (const std::string& suffix : suffixes) {
    const NamedTensor out = reader.own_tensor("out" + suffix).value();
    SavedOutput output{suffix.empty() ? "out" : suffix.substr(1), output_profile(settings, reader, suffix),
                       Outputs{fit_out(out, problem, *settings.layout)}};
    if (output.backend.empty() || std::ranges::count(outputs, output.backend, &SavedOutput::backend) > 0) {
      throw InputError(fmt::format("{} needs a backend name of its own, as in out.flash", out.name));
    }
    auto lse = reader.own_tensor("lse" + suffix);
    if (!lse && suffixes.size() == 1) lse = reader.own_tensor("lse");
    if (lse) output.outputs.lse = fit_lse(*lse, problem, *settings.layout);
    outputs.push_back(std::move(output));
  }
  return outputs;
}

std::string describe_profiles(const std::vector<SavedOutput>& outputs) {
  const auto like_first = [&](const SavedOutput& output) { return output.profile == outputs.front().profile; };
  if (std::ranges::all_of(outputs, like_first)) return "profile " + outputs.front().profile.name;
  std::vector<std::string> each;
  each.reserve(outputs.size());
  for (const SavedOutput& output : outputs) each.push_back(output.profile.name + " for " + output.backend);
  return fmt::format("profile {}", fmt::join(each, ", "));
}

std::string describe(const SavedCall& call, const CallSettings& settings, const std::vector<std::string>& mask_parts) {
  const ScoreTerms& terms = call.problem.terms();
  std::vector<std::string> facts{fmt::format("layout {}", settings.layout->name),
                                 mask_parts.empty() ? "no mask" : fmt::format("mask {}", fmt::join(mask_parts, " & ")),
                                 settings.scale ? fmt::format("scale {}", *settings.scale)
                                                : fmt::format("scale 1/sqrt({})", call.problem.shape().head_dim)};
  if (terms.softcap) facts.push_back(fmt::format("softcap {}", *terms.softcap));
  if (terms.bias) facts.emplace_back("an additive bias");
  if (terms.alibi_slopes) facts.emplace_back("ALiBi");
  if (terms.sinks) facts.emplace_back("sinks");
  facts.push_back(describe_profiles(call.outputs));
  return fmt::format("{}", fmt::join(facts, "; "));
}

SavedCall read_as(const Layout& layout, const LayerReader& reader, CallSettings settings) {
  settings.layout = layout;
  const Tensor q = read_input(reader, "q", layout);
  const Tensor k = read_input(reader, "k", layout);
  const Tensor v = read_input(reader, "v", layout);
  const SavedMask mask = read_mask(reader, settings, attention_shape(q, k, v).mask_shape());
  const Problem problem(q, k, v, mask.mask,
                        {.scale = settings.scale,
                         .softcap = settings.softcap,
                         .alibi_slopes = read_term(reader, "alibi_slopes"),
                         .bias = mask.bias,
                         .sinks = read_term(reader, "sinks")});
  SavedCall call{problem, read_outputs(reader, settings, problem), {}};
  call.description = describe(call, settings, mask.parts);
  return call;
}

/// "--layout bshd or --layout sbhd", for the layouts other than `tried` that the layer fits; empty if there is none.
std::string other_fitting_layouts(const Layout& tried, const LayerReader& reader, const CallSettings& settings) {
  const auto fits = [&](const Layout& layout) {
    try {
      read_as(layout, reader, settings);
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  std::vector<std::string> flags;
  for (const Layout& layout : layouts) {
    if (layout.name != tried.name && fits(layout)) flags.push_back(fmt::format("--layout {}", layout.name));
  }
  return fmt::format("{}", fmt::join(flags, " or "));
}

/// Plain self-attention fits every layout, so a wrong default can show only as an unlikely shape.
std::optional<std::string> doubt_default_layout(const Shape& shape, const LayerReader& reader,
                                                const CallSettings& settings) {
  if (std::max(shape.batch, shape.kv_heads) <= shape.kv_len) return std::nullopt;
  const std::string others = other_fitting_layouts(layouts.front(), reader, settings);
  if (others.empty()) return std::nullopt;
  return fmt::format("read as {}, k has batch {}, {} heads and length {}; if that is wrong, give {}",
                     layouts.front().name, shape.batch, shape.kv_heads, shape.kv_len, others);
}

}  // namespace

SavedCall read_call(const LayerReader& reader, const CallSettings& given) {
  const CallSettings settings = complete_settings(given, reader);
  const Layout layout = settings.layout.value_or(layouts.front());
  try {
    SavedCall call = read_as(layout, reader, settings);
    if (!settings.layout) call.warning = doubt_default_layout(call.problem.shape(), reader, settings);
    return call;
  } catch (const InputError& error) {
    const std::string others = other_fitting_layouts(layout, reader, settings);
    if (others.empty()) throw;
    throw InputError(fmt::format("{}. The layout is {}; the shapes fit {}", error.what(), layout.name, others));
  }
}

}  // namespace attnparity
