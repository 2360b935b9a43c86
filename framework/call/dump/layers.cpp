#include "framework/call/dump/layers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/backend/outputs.hpp"
#include "framework/call/dump/bystanders.hpp"

namespace attnparity::inline call {
namespace {

/// Where the last run of digits begins and ends; both are 0 if there is none.
std::pair<std::size_t, std::size_t> last_number(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  const std::size_t last = name.find_last_of(digits);
  if (last == std::string_view::npos) return {0, 0};
  const std::size_t before = name.find_last_not_of(digits, last);
  return {before == std::string_view::npos ? 0 : before + 1, last + 1};
}

Index layer_number(const Dump& dump, const std::string& prefix) {
  const auto [begin, end] = last_number(prefix);
  Index number = 0;
  if (std::from_chars(prefix.data() + begin, prefix.data() + end, number).ec == std::errc::result_out_of_range) {
    throw InputError(fmt::format("{}: the layer number in '{}' is too large", dump.name, prefix));
  }
  return number;
}

/// Every prefix that holds q, k, v or an output. The empty one counts only with an output: its q, k and v are shared.
std::map<std::string, Layer> candidate_layers(const Dump& dump) {
  std::map<std::string, Layer> candidates;
  for (const auto& entry : dump.tensors) {
    // lse and the gradients are key words here so that "lse.v", the LSE of a backend named v, is not taken for a v.
    const auto name = split_name(entry.first, {"q", "k", "v", "out", "lse", "dq", "dk", "dv"});
    if (!name) continue;
    const bool is_own_input = name->word.size() == 1 && name->suffix.empty() && !name->prefix.empty();
    if (!is_own_input && name->word != "out") continue;
    Layer& layer = candidates[name->prefix];
    layer.prefix = name->prefix;
    if (name->word == "out") layer.output_suffixes.push_back(name->suffix);
  }
  return candidates;
}

/// The names that begin with `prefix` and have no dot after it. It leaps over each group, such as all the layers.
std::vector<std::string> undotted_after(const std::string& prefix, const auto& by_name) {
  std::vector<std::string> names;
  for (auto at = by_name.lower_bound(prefix); at != by_name.end() && at->first.starts_with(prefix);) {
    const std::size_t dot = at->first.find('.', prefix.size());
    if (dot == std::string::npos) names.push_back(at->first);
    at = dot == std::string::npos ? std::next(at) : by_name.lower_bound(at->first.substr(0, dot) + char{'.' + 1});
  }
  return names;
}

[[noreturn]] void reject(const Dump& dump, const std::string& name, const Unreadable& value) {
  throw InputError(fmt::format(
      "{} must be bf16, fp16, fp32, fp64, e4m3, e5m2, bool, u8 or a signed integer in a plain tensor, and it is {}",
      dump.saved_name(name), value.what));
}

}  // namespace

std::optional<DumpName> split_name(std::string_view name, const std::vector<std::string_view>& words) {
  for (std::size_t begin = 0, end = 0; begin < name.size(); begin = end + 1) {
    end = std::min(name.find('.', begin), name.size());
    const std::string_view part = name.substr(begin, end - begin);
    if (std::ranges::count(words, part) > 0) {
      return DumpName{std::string(name.substr(0, begin)), std::string(part), std::string(name.substr(end))};
    }
  }
  return std::nullopt;
}

std::optional<DumpName> split_result_name(std::string_view name) {
  return split_name(name, {TensorId::names.begin(), TensorId::names.end()});
}

std::string name_pattern(std::string_view name) {
  const auto [begin, end] = last_number(name);
  return begin == end ? std::string(name) : fmt::format("{}*{}", name.substr(0, begin), name.substr(end));
}

std::vector<Layer> find_layers(const Dump& dump) {
  const std::map<std::string, Layer> candidates = candidate_layers(dump);
  // A stack is attention if one of its layers has a q, which leaves out the likes of "layers.3.mlp.out".
  std::set<std::string> attention_patterns;
  for (const auto& [prefix, layer] : candidates) {
    const bool shares_q = dump.tensors.contains("q") && !layer.output_suffixes.empty() && !names_another_step(prefix);
    if (dump.tensors.contains(prefix + "q") || shares_q) {
      attention_patterns.insert(name_pattern(prefix));
    }
  }
  std::map<std::pair<std::string, Index>, Layer> ordered;
  for (auto [prefix, layer] : candidates) {
    if (!attention_patterns.contains(name_pattern(prefix))) continue;
    layer.number = layer_number(dump, prefix);
    if (const auto [place, added] = ordered.try_emplace({name_pattern(prefix), layer.number}, layer); !added) {
      throw InputError(fmt::format("{}: '{}' and '{}' are the same layer", dump.name, place->second.prefix, prefix));
    }
  }
  if (ordered.empty()) return {candidates.empty() ? Layer{} : candidates.begin()->second};
  std::vector<Layer> layers;
  layers.reserve(ordered.size());
  for (const auto& entry : ordered) layers.push_back(entry.second);
  return layers;
}

std::vector<std::string> missing_tensors(const Dump& dump, const Layer& layer) {
  std::vector<std::string> missing;
  for (const char* input : {"q", "k", "v"}) {
    const std::string own = layer.prefix + input;
    if (!dump.tensors.contains(own) && !dump.tensors.contains(input)) missing.push_back(own);
  }
  if (layer.output_suffixes.empty()) missing.push_back(layer.prefix + "out");
  return missing;
}

std::optional<NamedTensor> LayerReader::tensor(const std::string& name) const {
  if (auto own = own_tensor(name)) return own;
  return tensor_in_full(name);
}

std::optional<NamedTensor> LayerReader::own_tensor(const std::string& name) const {
  return tensor_in_full(layer_.prefix + name);
}

std::optional<NamedTensor> LayerReader::tensor_in_full(const std::string& name) const {
  auto found = dump_.tensors.find(name);
  if (found == dump_.tensors.end() && dump_.aliases.contains(name)) found = dump_.tensors.find(dump_.aliases.at(name));
  if (found == dump_.tensors.end()) return std::nullopt;
  if (const auto* unknown = std::get_if<Unreadable>(&found->second)) reject(dump_, found->first, *unknown);
  used_.tensors.insert(found->first);
  return NamedTensor{found->first, std::get<Tensor>(found->second)};
}

std::optional<std::string> LayerReader::first_name(std::string_view names) const {
  for (const std::string& prefix : {layer_.prefix, std::string()}) {
    for (const std::string& name : split(names, ' ')) {
      if (dump_.find(prefix + name) != nullptr) return prefix + name;
    }
  }
  return std::nullopt;
}

std::optional<NamedTensor> LayerReader::first_of(std::string_view names) const {
  const auto name = first_name(names);
  return name ? tensor_in_full(*name) : std::nullopt;
}

const Tensor* LayerReader::peek(std::string_view names) const {
  const auto name = first_name(names);
  return name ? dump_.find(*name) : nullptr;
}

std::optional<LayerReader::Named<std::string>> LayerReader::setting(const std::string& name) const {
  for (const std::string& key : {layer_.prefix + name, name}) {
    if (const auto found = dump_.settings.find(key); found != dump_.settings.end()) {
      used_.settings.insert(key);
      return Named<std::string>{key, found->second};
    }
  }
  return std::nullopt;
}

std::map<std::string, Tensor> LayerReader::undotted_tensors() const {
  std::map<std::string, Tensor> tensors;
  for (const std::string& prefix : {layer_.prefix, std::string()}) {
    const auto offer = [&](const std::string& name, const std::string& stored_name) {
      if (const Tensor* tensor = dump_.find(stored_name)) tensors.emplace(name.substr(prefix.size()), *tensor);
    };
    for (const std::string& name : undotted_after(prefix, dump_.tensors)) offer(name, name);
    for (const std::string& saved : undotted_after(prefix, dump_.aliases)) offer(saved, dump_.aliases.at(saved));
  }
  return tensors;
}

std::string LayerReader::name_in_any_layer(const std::string& full_name) const {
  const std::string saved = dump_.saved_name(full_name);
  return saved.starts_with(layer_.prefix) ? saved.substr(layer_.prefix.size()) : saved;
}

std::vector<std::string> LayerReader::own_gradient_names() const {
  std::vector<std::string> names;
  const std::string start = layer_.prefix + "d";
  for (auto entry = dump_.tensors.lower_bound(start); entry != dump_.tensors.end() && entry->first.starts_with(start);
       ++entry) {
    const auto name = split_result_name(entry->first);
    if (name && name->prefix == layer_.prefix) names.push_back(entry->first);
  }
  return names;
}

}  // namespace attnparity::inline call
