#include "framework/call/dump/writer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/base/io/own_files.hpp"
#include "framework/base/io/safetensors.hpp"
#include "framework/call/dump/dump.hpp"
#include "framework/call/dump/settings.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/call/storage/pages.hpp"

namespace attnparity::inline call {
namespace {

void compact_pool(const Resolved& call, DumpEntries& entries) {
  const std::vector<Index> pages = live_pages(call);
  for (const char* name : {"k", "v"}) {
    Tensor& pool = entries.tensors.at(name);
    Dims shape = pool.shape();
    shape[0] = std::ssize(pages);
    const Tensor compact = Tensor::zeros(pool.dtype(), shape);
    for (Index i = 0; i < shape[0]; ++i) compact.sliced(0, i, i + 1).assign(pool.sliced(0, pages[i], pages[i] + 1));
    pool = compact;
  }
  const Tensor& table = *call.operands.storage.block_table;
  const Tensor renumbered = Tensor::zeros(table.dtype(), table.shape());
  for (Index b = 0; b < call.shape.batch; ++b) {
    for (Index i = 0; const Index page : pages_of(call, b))
      renumbered.set({b, i++}, static_cast<double>(std::ranges::lower_bound(pages, page) - pages.begin()));
  }
  entries.tensors.at("block_table") = renumbered;
  entries.settings["pool"] =
      fmt::format("compacted to the {} pages in use of {}, in their order", pages.size(), call.operands.k.size(0));
}

void add_new(std::map<std::string, Tensor>& tensors, std::string_view name, const Tensor& tensor) {
  if (tensors.emplace(name, tensor).second) return;
  throw InputError(fmt::format("the score_mod's tensor '{}' has the name of another tensor of the call", name));
}

void add_terms(const ScoreTerms& terms, std::map<std::string, Tensor>& tensors, Metadata& metadata) {
  for (const ScoreField& field : score_fields()) {
    if (!field.is_in(terms)) continue;
    if (const auto number = field.as<ScoreField::Number>())
      metadata.emplace(field.name, fmt::to_string(*(terms.*number)));
    if (const auto array = field.as<ScoreField::Array>()) add_new(tensors, field.name, (terms.*array)->unbroadcast());
    if (const auto expression = field.as<ScoreField::Expression>()) {
      metadata.emplace(field.name, (terms.*expression)->source());
      for (const auto& [name, tensor] : (terms.*expression)->tensors()) add_new(tensors, name, tensor);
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

bool is_saved_compacted(const Problem& problem) {
  return problem.stored().storage.block_table &&
         std::ssize(live_pages(problem.resolved())) < problem.stored().k.size(0);
}

DumpEntries entries_of(const Problem& problem, const Outputs& outputs) {
  DumpEntries entries;
  std::map<std::string, Tensor>& tensors = entries.tensors;
  for (const OperandField& field : operand_fields) tensors.emplace(field.name, problem.stored().*field.tensor);
  for (const StorageField& field : storage_fields()) {
    if (const auto& table = problem.stored().storage.*field.member) tensors.emplace(field.name, *table);
  }
  if (is_saved_compacted(problem)) compact_pool(problem.resolved(), entries);
  if (const std::optional<Dropout>& dropout = problem.dropout()) {
    if (!dropout->kept) throw InputError("which weights its dropout kept is not known");
    tensors.emplace("dropout_mask", dropout->kept->unbroadcast());
    entries.settings.emplace("dropout_p", fmt::to_string(dropout->p));
  }
  if (problem.dout()) tensors.emplace("dout", stored_result(problem, Role::out, *problem.dout()));
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor& tensor) {
    tensors.emplace(id.name(), id.role() == Role::parameter ? tensor : stored_result(problem, id.role(), tensor));
  });
  add_terms(problem.terms(), tensors, entries.settings);
  return entries;
}

void require_room_for_dump(const std::filesystem::path& path) {
  require_replaceable(path, {"a dump in attnparity's own format", is_own_dump});
}

void write_dump(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors, Metadata settings) {
  const auto is_newer = [](const auto& entry) { return names_a_newer_setting(entry.first); };
  const auto holds_codes = [](const auto& entry) { return is_fp8(entry.second.dtype()); };
  const bool needs_format_2 = std::ranges::any_of(settings, is_newer) || std::ranges::any_of(tensors, is_newer) ||
                              std::ranges::any_of(tensors, holds_codes);
  settings["format"] = needs_format_2 ? dump_format_2 : dump_format;
  require_room_for_dump(path);
  write_safetensors(path, tensors, settings);
}

bool write_dump(const std::filesystem::path& path, const Problem& problem, const Outputs& outputs,
                const Profile& profile) {
  auto [tensors, metadata] = entries_of(problem, outputs);
  if (problem.stated_mask()) add_new(tensors, "mask", dense_mask(problem.mask()));
  metadata.insert({{"layout", "bhsd"}, {"dtype", std::string(dtype_name(problem.dtype()))}});
  metadata.emplace("out_layout", problem.stored().storage.cu_seqlens_q ? "bshd" : "bhsd");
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
