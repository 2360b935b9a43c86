#include "framework/call/dump/writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/io/own_files.hpp"
#include "framework/base/io/safetensors.hpp"
#include "framework/call/dump/dump.hpp"
#include "framework/call/dump/layers.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {
namespace {

std::map<std::string, Tensor> tensors_of(const Problem& problem, const Outputs& outputs) {
  std::map<std::string, Tensor> tensors{{"q", problem.q()}, {"k", problem.k()}, {"v", problem.v()}};
  if (problem.mask().is_given()) tensors.emplace("mask", dense_mask(problem.mask()));
  if (problem.dout()) tensors.emplace("dout", *problem.dout());
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor& tensor) { tensors.emplace(id.name(), tensor); });
  return tensors;
}

void add_terms(const ScoreTerms& terms, std::map<std::string, Tensor>& tensors, Metadata& metadata) {
  const auto add = [&](std::string_view name, const Tensor& tensor) {
    if (tensors.emplace(name, tensor).second) return;
    throw InputError(fmt::format("the score_mod's tensor '{}' has the name of another tensor of the call", name));
  };
  for (const ScoreField& field : score_fields()) {
    if (!field.is_in(terms)) continue;
    if (const auto number = field.as<ScoreField::Number>())
      metadata.emplace(field.name, fmt::to_string(*(terms.*number)));
    if (const auto array = field.as<ScoreField::Array>()) add(field.name, (terms.*array)->unbroadcast());
    if (const auto expression = field.as<ScoreField::Expression>()) {
      metadata.emplace(field.name, (terms.*expression)->source());
      for (const auto& [name, tensor] : (terms.*expression)->tensors()) add(name, tensor);
    }
  }
}

bool is_own_dump(const FileBytes& content) {
  try {
    return parse_safetensors(content).metadata["format"].starts_with("attnparity.dump/");
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void require_room_for_dump(const std::filesystem::path& path) {
  require_replaceable(path, {"a dump in attnparity's own format", is_own_dump});
}

void write_dump(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors, Metadata settings) {
  const auto is_score_mod = [](const auto& setting) { return split_name(setting.first, {"score_mod"}).has_value(); };
  settings["format"] = std::ranges::any_of(settings, is_score_mod) ? dump_format_2 : dump_format;
  require_room_for_dump(path);
  write_safetensors(path, tensors, settings);
}

bool write_dump(const std::filesystem::path& path, const Problem& problem, const Outputs& outputs,
                const Profile& profile) {
  Metadata metadata{{"layout", "bhsd"}, {"out_layout", "bhsd"}, {"dtype", std::string(dtype_name(problem.dtype()))}};
  std::map<std::string, Tensor> tensors = tensors_of(problem, outputs);
  add_terms(problem.terms(), tensors, metadata);
  const bool is_builtin = is_named(profile);
  if (is_builtin) metadata.emplace("profile", profile.name);
  write_dump(path, tensors, metadata);
  return is_builtin;
}

std::string dump_file_name(std::string_view text) {
  constexpr std::size_t longest_stem = 48;
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string stem;
  for (const char c : text.substr(0, longest_stem)) {
    if (plain.find(c) != std::string_view::npos) {
      stem += c;
    } else if (!stem.empty() && !stem.ends_with('-')) {
      stem += '-';
    }
  }
  if (!stem.empty() && !stem.ends_with('-')) stem += '-';
  return fmt::format("{}{:08x}.safetensors", stem, Random(0).stream(text).bits(0) >> 32);
}

}  // namespace attnparity::inline call
