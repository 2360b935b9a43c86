#include "framework/call/dump/saved_call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/libraries.hpp"
#include "framework/call/dump/saved_mask.hpp"
#include "framework/call/dump/saved_scores.hpp"
#include "framework/call/dump/saved_storage.hpp"
#include "framework/call/dump/upcast.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {
namespace {

void add_doubts(SavedCall& call, const Doubts& doubts) {
  for (const std::string& note : doubts.notes) call.warning = call.warning ? *call.warning + ". Also, " + note : note;
  call.choices.insert(call.choices.end(), doubts.choices.begin(), doubts.choices.end());
}

SavedCall read_as(const Layout& layout, const LayerReader& reader, const CallSettings& settings) {
  CallTensors tensors = read_call_tensors(reader, settings, layout);
  const DType stored = tensors.call.operands.dtype;
  restore_dtype(tensors, settings.dtype);
  const SavedMask mask = read_mask(reader, settings, tensors.call, tensors_in_score_mod(reader, settings));
  ScoreTerms terms = read_terms(reader, settings, tensors.call.shape.mask_shape());
  terms.bias = mask.bias;
  const Problem problem = with_saved_dropout(Problem(tensors.call.operands, mask.mask, terms), reader, settings);
  if (read_parameter_gradients(reader, problem, tensors.outputs) && !tensors.dout && !settings.computes_gradients) {
    CallSettings with_dout = settings;
    with_dout.computes_gradients = true;
    return read_as(layout, reader, with_dout);
  }
  SavedCall call{tensors.dout ? problem.with_dout(with_padded_sequences(problem, Role::out, *tensors.dout)) : problem,
                 std::move(tensors.outputs),
                 {}};
  for (auto suffix = reader.layer().output_suffixes.begin(); SavedOutput& output : call.outputs) {
    output.profile = output_profile(settings, reader, *suffix++, problem);
    for_each_tensor(output.outputs, [&](const TensorId& id, Tensor& tensor) {
      tensor = with_padded_sequences(problem, id.role(), tensor);
    });
  }
  if (const auto pool = reader.setting("pool"))
    tensors.doubts.notes.push_back(fmt::format("the pool is {:.200}", pool->value));
  call.description = describe_call(problem, settings.terms.scale.has_value(), tensors.layouts, mask.parts);
  if (settings.masked_at) call.description += fmt::format("; masked at {} and below", *settings.masked_at);
  if (!settings.dtype && problem.dtype() != stored) call.assumed_upcast_to = stored;
  add_doubts(call, tensors.doubts);
  add_doubts(call, mask.doubts);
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

bool lacks_batch_axis(const LayerReader& reader) { return reader.tensor("q")->value.rank() == 3; }

/// Packed tokens come first wherever cu_seqlens is used.
Layout chosen_layout(const LayerReader& reader, const CallSettings& settings) {
  if (settings.layout) return *settings.layout;
  const bool is_packed = lacks_batch_axis(reader) && reader.tensor("k")->value.rank() == 3 &&
                         (settings.storage.cu_seqlens_q || reader.holds("cu_seqlens cu_seqlens_q qo_indptr"));
  return settings.heads || is_packed || has_library_layout(reader) ? parse_layout("thd") : layouts.front();
}

/// Plain self-attention fits every layout, so a wrong default can show only as an unlikely shape.
std::vector<std::string> doubt_default_layout(const Problem& problem, const LayerReader& reader,
                                              const CallSettings& settings) {
  const Shape& shape = problem.shape();
  const Storage& storage = problem.stored().storage;
  if (chosen_layout(reader, settings) != layouts.front() || storage.cu_seqlens_q || storage.block_table) return {};
  if (lacks_batch_axis(reader)) {
    return {
        "q has 3 axes, read as (heads, length, dim). For (length, heads, dim) give --layout bshd, and for (batch, "
        "length, heads x dim) give --heads N"};
  }
  const bool square = shape.q_heads == shape.q_len && shape.q_len > 1;
  if (!square && std::max(shape.batch, shape.kv_heads) <= shape.kv_len) return {};
  const std::string others = other_fitting_layouts(layouts.front(), reader, settings);
  if (others.empty()) return {};
  return {fmt::format(
      "the layout is ambiguous: read as {}, k has batch {}, {} heads and length {}; if that is wrong, give {}",
      layouts.front().name, shape.batch, shape.kv_heads, shape.kv_len, others)};
}

/// The other orders of the axes, and each count of heads that q's last axis could hold.
Choice layout_choice(const Layout& taken, const LayerReader& reader, const CallSettings& settings) {
  constexpr Index least_head_dim = 4;
  constexpr Index most_heads = 256;
  const Tensor q = reader.tensor("q")->value;
  Choice choice{fmt::format("--layout {}", taken.name)};
  for (const Layout& layout : layouts) {
    if (layout == taken || q.rank() == 2) continue;
    choice.others.push_back(
        {fmt::format("--layout {}", layout.name), [layout](auto& given) { given.layout = layout; }});
  }
  if (q.rank() > 3 || settings.heads) return choice;
  for (Index heads = 2; heads <= std::min(most_heads, q.shape().back() / least_head_dim); ++heads) {
    if (q.shape().back() % heads != 0) continue;
    choice.others.push_back({fmt::format("--heads {}", heads), [heads](auto& given) { given.heads = heads; }});
    if (q.rank() == 2) continue;
    choice.others.push_back({fmt::format("--heads {} --layout sbhd", heads), [heads](auto& given) {
                               given.heads = heads;
                               given.layout = parse_layout("sbhd");
                             }});
  }
  return choice;
}

/// Among a program's arguments or a model's config, a plain `scale` may be that of something else.
std::vector<Choice> scale_choices(const LayerReader& reader, const CallSettings& given, const Problem& problem) {
  const auto stored = reader.setting("scale");
  if (given.terms.scale || !stored) return {};
  const std::string saved = reader.dump().saved_name(stored->name);
  if (!saved.ends_with(".scale") || !has_word(saved, {"args", "config"})) return {};
  const double usual = default_scale(problem.shape().head_dim);
  return {{fmt::format("--scale {}", problem.scale()),
           {{"--ignore " + shell_quoted(saved), [usual](auto& other) { other.terms.scale = usual; }}}}};
}

/// Beside a k that is not saved as a cache, `cache_seqlens` may be what the cache held before k was gathered.
std::vector<Choice> length_choices(const LayerReader& reader, const CallSettings& given, const Problem& problem) {
  const Storage& storage = problem.stored().storage;
  if (!storage.kv_lengths || is_scattered(storage, Tokens::keys) || given.storage.kv_lengths ||
      reader.dump().is_format_2 || !reader.holds("cache_seqlens") ||
      reader.name_in_any_layer(reader.tensor("k")->name).ends_with("_cache")) {
    return {};
  }
  const Tensor all = Tensor::full(DType::i64, {problem.shape().batch}, static_cast<double>(problem.shape().kv_len));
  return {{"--name kv_lengths=cache_seqlens",
           {{"--ignore cache_seqlens", [all](auto& other) { other.storage.kv_lengths = all; }}}}};
}

/// Runs `read`, and adds to its error the other layouts that would fit.
template <class Read>
auto advising_on_layout(const LayerReader& reader, const CallSettings& given, Read read) {
  const CallSettings settings = complete_settings(given, reader);
  const Layout layout = chosen_layout(reader, settings);
  try {
    return read(layout, settings);
  } catch (const InputError& error) {
    const std::string others = other_fitting_layouts(layout, reader, settings);
    const Tensor q = reader.tensor("q")->value;
    const Tensor k = reader.tensor("k")->value;
    if (!settings.heads && q.rank() <= 3 && std::min(q.rank(), k.rank()) >= 2 && q.shape().back() > k.shape().back()) {
      throw InputError(fmt::format("{}. If the last axis holds all the heads, give --heads N", error.what()));
    }
    if (others.empty()) throw;
    throw InputError(fmt::format("{}. The layout is {}; the shapes fit {}", error.what(), layout.name, others));
  }
}

}  // namespace

std::string describe_call(const Problem& problem, bool scale_is_given, const std::string& layout_words,
                          const std::vector<std::string>& mask_parts) {
  const ScoreTerms& terms = problem.terms();
  std::vector<std::string> facts{"layout " + layout_words,
                                 mask_parts.empty() ? "no mask" : fmt::format("mask {}", fmt::join(mask_parts, " & ")),
                                 scale_is_given ? fmt::format("scale {}", problem.scale())
                                                : fmt::format("scale 1/sqrt({})", problem.shape().head_dim)};
  for (const ScoreField& field : score_fields()) {
    if (!field.is_optional() || !field.is_in(terms)) continue;
    const auto number = field.as<ScoreField::Number>();
    facts.push_back(number != nullptr ? fmt::format("{} {}", field.name, *(terms.*number)) : std::string(field.noun));
  }
  for (const StorageField& field : storage_fields()) {
    if (problem.stored().storage.*field.member) facts.emplace_back(field.name);
  }
  if (problem.dropout()) facts.push_back(fmt::format("dropout_p {}", problem.dropout()->p));
  return fmt::format("{}", fmt::join(facts, "; "));
}

SavedCall read_call(const LayerReader& reader, const CallSettings& given) {
  return advising_on_layout(reader, given, [&](const Layout& layout, const CallSettings& settings) {
    SavedCall call = read_as(layout, reader, settings);
    add_doubts(call, {.choices = scale_choices(reader, given, call.problem)});
    add_doubts(call, {.choices = length_choices(reader, given, call.problem)});
    if (settings.layout) return call;
    add_doubts(call, {doubt_default_layout(call.problem, reader, settings), {layout_choice(layout, reader, settings)}});
    return call;
  });
}

Shape read_shape(const LayerReader& reader, const CallSettings& given) {
  return advising_on_layout(reader, given, [&](const Layout& layout, const CallSettings& settings) {
    return read_call_tensors(reader, settings, layout).call.shape;
  });
}

std::string describe_profiles(const std::vector<SavedOutput>& outputs) {
  const auto like_first = [&](const SavedOutput& output) { return output.profile == outputs.front().profile; };
  if (std::ranges::all_of(outputs, like_first)) return "profile " + outputs.front().profile.name;
  std::vector<std::string> each;
  each.reserve(outputs.size());
  for (const SavedOutput& output : outputs) each.push_back(output.profile.name + " for " + output.backend);
  return fmt::format("profile {}", fmt::join(each, ", "));
}

}  // namespace attnparity::inline call
