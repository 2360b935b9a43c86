#include "framework/dump/writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/core/error.hpp"
#include "framework/core/random.hpp"
#include "framework/dump/dump.hpp"
#include "framework/io/own_files.hpp"
#include "framework/io/safetensors.hpp"
#include "framework/mask/dense.hpp"
#include "framework/problem/edits.hpp"

namespace attnparity {
namespace {

std::map<std::string, Tensor> tensors_of(const Problem& problem, const Outputs& outputs) {
  std::map<std::string, Tensor> tensors{
      {"q", problem.q()}, {"k", problem.k()}, {"v", problem.v()}, {"out", outputs.out}};
  if (has_mask(problem)) tensors.emplace("mask", dense_mask(problem.mask()));
  const ScoreTerms& terms = problem.terms();
  for (const auto& [name, term] :
       {std::pair("bias", terms.bias), {"alibi_slopes", terms.alibi_slopes}, {"sinks", terms.sinks}}) {
    if (term) tensors.emplace(name, term->unbroadcast());
  }
  const auto& [dq, dk, dv] = outputs.gradients;
  for (const auto& [name, tensor] :
       {std::pair("lse", outputs.lse), {"dout", problem.dout()}, {"dq", dq}, {"dk", dk}, {"dv", dv}}) {
    if (tensor) tensors.emplace(name, *tensor);
  }
  return tensors;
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
  settings["format"] = dump_format;
  require_room_for_dump(path);
  write_safetensors(path, tensors, settings);
}

bool write_dump(const std::filesystem::path& path, const Problem& problem, const Outputs& outputs,
                const Profile& profile) {
  Metadata metadata{{"layout", "bhsd"},
                    {"out_layout", "bhsd"},
                    {"dtype", std::string(dtype_name(problem.dtype()))},
                    {"scale", fmt::to_string(problem.scale())}};
  if (problem.terms().softcap) metadata.emplace("softcap", fmt::to_string(*problem.terms().softcap));
  const bool is_builtin = std::ranges::count(builtin_profiles(), profile, &ProfileInfo::profile) > 0;
  if (is_builtin) metadata.emplace("profile", profile.name);
  write_dump(path, tensors_of(problem, outputs), metadata);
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

}  // namespace attnparity
