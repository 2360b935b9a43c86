#include "framework/call/dump/unread.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/common_names.hpp"
#include "framework/call/dump/failures.hpp"
#include "framework/call/dump/suspect.hpp"

namespace attnparity::inline call {
namespace {

/// The layers that a name is about: the one under whose prefix it lies, or those that lie under its own, as
/// `layers.3.attn.` does for `layers.3.mask`.
std::vector<std::string> owners(const std::string& name, const std::set<std::string>& prefixes) {
  std::vector<std::string> found;
  for (std::size_t dot = name.rfind('.'); dot != std::string::npos && dot > 0; dot = name.rfind('.', dot - 1)) {
    const std::string own = name.substr(0, dot + 1);
    if (prefixes.contains(own)) return {own};
    for (auto at = prefixes.lower_bound(own); at != prefixes.end() && at->starts_with(own); ++at) found.push_back(*at);
    if (!found.empty()) return found;
  }
  return {""};
}

bool is_item_of_a_list(const std::string& name) {
  return name.find('.') != std::string::npos && name.find_last_not_of("0123456789") == name.rfind('.');
}

/// As in `args=(q, k, v, None, 0.0, True)`.
bool is_in_list_with_q(const Suspect& suspect) {
  const std::string q = suspect.reader.name_in_any_layer(suspect.reader.tensor("q")->name);
  const auto list_of = [](const std::string& name) { return name.substr(0, name.rfind('.')); };
  return is_item_of_a_list(suspect.name) && is_item_of_a_list(q) && list_of(q) == list_of(suspect.name);
}

/// As `sliding_window` is by `use_sliding_window=False`.
bool is_switched_off(const Dump& dump, std::string name) {
  name.insert(name.rfind('.') + 1, "use_");
  if (dump.strings.contains(name)) return lower_case(dump.strings.at(name)) == "false";
  const Tensor* tensor = dump.find(name);
  return tensor != nullptr && tensor->rank() == 0 && tensor->at({}) == 0;
}

/// Such as the `k_cache` of a layer that would otherwise be given the shared k.
std::optional<Unread> unread_input(const Suspect& suspect, const Tensor& tensor) {
  if (suspect.reader.layer().prefix.empty() || tensor.rank() < 3 || names_a_result(suspect.name)) return std::nullopt;
  for (const std::string input : {"q", "k", "v"}) {
    const auto is_named = [&](const std::string& spelling) { return has_word(suspect.name, {spelling}); };
    if (suspect.reader.own_tensor(input) || std::ranges::none_of(spellings_of(input), is_named)) continue;
    return suspect.item(Unread::Kind::tensor, fmt::format("was not read, and its layer was given the shared {}", input),
                        "To read it, give " + suspect.flag_to_read(input));
  }
  return std::nullopt;
}

/// A name that says what a tensor is comes before a shape, which may fit two things.
std::optional<Unread> unread_tensor(const Suspect& suspect, const Tensor& tensor) {
  constexpr Index most_numbers = Index{1} << 20;
  const bool is_returned = names_a_result(suspect.name);
  // Few kernels give fp8, so there the shape alone says little: it is a quantised copy.
  if (is_fp8(tensor.dtype()) && !is_returned && !is_setting(suspect) && !has_word(suspect.name, {"mask", "bias"}))
    return std::nullopt;
  const bool fits_mask = is_like_mask(suspect, tensor);
  if (fits_mask && is_returned && is_item_of_a_list(suspect.name)) return std::nullopt;  // The weights.
  if (fits_mask && !is_returned && has_word(suspect.name, {"mask", "bias", "position", "positions"}))
    return unread_mask(suspect, tensor);
  if (is_setting(suspect)) {
    // True, as a bias, is the switch of a projection.
    if (tensor.rank() == 0 && has_word(suspect.name, {"bias"}) && !is_float(tensor.dtype())) return std::nullopt;
    return unapplied_setting(suspect, tensor.numel() <= most_numbers ? Numbers(tensor.values()) : Numbers());
  }
  if (tensor.rank() == 0 && tensor.at({}) != 0 && is_in_list_with_q(suspect)) {
    return suspect.item(Unread::Kind::setting, "stands among the arguments of the call, and was not applied",
                        "To apply it, give its flag, such as --causal or --scale, and ignore it");
  }
  if (is_like_result(suspect, tensor.shape(), is_float(tensor.dtype()))) return unread_result(suspect, tensor);
  if (!fits_mask && is_float(tensor.dtype()) && is_like_another_output(suspect, tensor.shape())) {
    return unread_result(suspect, tensor);
  }
  if (fits_mask) return unread_mask(suspect, tensor);
  if (auto gradient = unread_parameter_gradient(suspect, tensor)) return gradient;
  return is_item_of_a_list(suspect.name) ? std::nullopt : unread_lengths(suspect, tensor);
}

std::optional<Unread> unread_value(const Suspect& suspect, const Unreadable& value) {
  const std::string& name = suspect.name;
  if (value.has_foreign_dtype && names_a_setting(name)) {  // As NumPy saves a string.
    throw InputError(
        fmt::format("'{0}' is saved in a form that cannot be read; give --{0} with its value, and --ignore {0}", name));
  }
  if (is_setting(suspect)) return unapplied_setting(suspect, std::nullopt);
  const bool names_intent = has_word(name, {"mask", "bias"}) && !names_another_step(name);
  const bool may_count =
      value.shape ? !value.is_fp8 && is_like_result(suspect, *value.shape, true) : !names_other_data(name);
  if (!value.is_tensor || !(may_count || names_intent || names_a_result(name))) return std::nullopt;
  return suspect.item(names_intent ? Unread::Kind::tensor : Unread::Kind::result,
                      fmt::format("is {}, which cannot be read", value.what), "To read it, save it as a plain tensor");
}

std::optional<Unread> unread_stored(const Suspect& suspect, const StoredTensor& stored, bool is_the_layers_own) {
  const auto* tensor = std::get_if<Tensor>(&stored);
  if (tensor == nullptr) return unread_value(suspect, std::get<Unreadable>(stored));
  const auto input = is_the_layers_own ? unread_input(suspect, *tensor) : std::nullopt;
  return input ? input : unread_tensor(suspect, *tensor);
}

/// Text in the place of an output, among named ones, is what was left of a backend that failed.
std::optional<Unread> unread_text(const Suspect& suspect, const std::string& text) {
  if (text == failure_mark)
    return suspect.item(Unread::Kind::result, "holds no result, as if its backend had failed", "");
  const bool is_projections_switch = has_word(suspect.name, {"bias"}) && lower_case(text) == "true";
  if (is_projections_switch || text.ends_with(".npy")) return std::nullopt;  // A manifest names the folder's files.
  const auto result = split_result_name(common_name(suspect.name));
  const bool is_among_outputs = result && result->prefix.empty() && result->word == "out" && !result->suffix.empty() &&
                                std::ranges::count(suspect.reader.layer().output_suffixes, "") == 0;
  const bool chooses_causal = text == "causal" && !is_item_of_a_list(suspect.name);
  if (!is_among_outputs) return unapplied_setting(suspect, numbers_in(text), chooses_causal ? "mask_type" : "");
  return suspect.item(Unread::Kind::result, "stands among the outputs, and is text", "");
}

}  // namespace

std::string Suspect::flag_to_read(const std::string& role) const { return "--name " + shell_quoted(role + '=' + name); }

Unread Suspect::item(Unread::Kind kind, std::string reason, const std::string& how_to_read) const {
  // One item stands for a whole list of lists.
  const std::size_t first_number = name.find('.', name.find_last_not_of("0123456789."));
  const bool is_nested = first_number != std::string::npos && first_number < name.rfind('.');
  return {kind, "", std::move(reason),
          fmt::format("{}If it does not count, give --ignore {}.", how_to_read.empty() ? "" : how_to_read + ". ",
                      shell_quoted(is_nested ? name.substr(0, first_number) : name))};
}

UnreadFinder::UnreadFinder(const Dump& dump, const std::vector<Layer>& layers) {
  std::set<std::string> prefixes;
  for (const Layer& layer : layers) prefixes.insert(layer.prefix);
  has_unprefixed_layer_ = prefixes.contains("");
  std::set<std::string> names;
  for (const auto& entry : dump.tensors) names.insert(entry.first);
  for (const Metadata* texts : {&dump.settings, &dump.strings}) {
    for (const auto& entry : *texts) names.insert(entry.first);
  }
  for (const std::string& name : names) {
    if (dump.excused.contains(name) && !dump.chosen.contains(name)) continue;
    for (const std::string& prefix : owners(name, prefixes)) names_[prefix].push_back(name);
  }
}

std::vector<Unread> UnreadFinder::in_layer(const LayerReader& reader, const SavedCall& call,
                                           const CallSettings& given) const {
  const Dump& dump = reader.dump();
  const std::string& prefix = reader.layer().prefix;
  const CallSettings applied = complete_settings(given, reader);
  std::vector<Unread> found;
  for (const std::string& owner : std::set<std::string>{prefix, ""}) {
    if (!names_.contains(owner)) continue;
    for (const std::string& name : names_.at(owner)) {
      // A layer's own input stands in for the shared one. No result stands in for another.
      const bool is_result = split_result_name(name).has_value();
      const auto is_in = [&](const auto& used) {
        return used.contains(name) || (!is_result && used.contains(prefix + name));
      };
      if (is_result && owner != prefix && has_unprefixed_layer_) continue;
      const Suspect suspect{reader.name_in_any_layer(name), reader, call, given, applied};
      if (is_setting(suspect) && is_switched_off(dump, name)) continue;
      const auto add = [&](std::optional<Unread> unread) {
        if (unread) found.emplace_back(std::move(*unread)).name = dump.saved_name(name);
      };
      if ((name == owner + "k_new" || name == owner + "v_new") && dump.origins.contains(name)) {
        add(suspect.item(Unread::Kind::tensor, "may be appended to the cache by the call, and was not",
                         "To judge the call, save the cache and its lengths as they are after it"));
      } else if (dump.tensors.contains(name) && !is_in(reader.used().tensors) && name != prefix + "dout" &&
                 name != "dout") {
        add(unread_stored(suspect, dump.tensors.at(name), owner == prefix));
      }
      if (dump.settings.contains(name) && !is_in(reader.used().settings))
        add(unread_text(suspect, dump.settings.at(name)));
      if (dump.strings.contains(name) && !dump.chosen.contains(name)) add(unread_text(suspect, dump.strings.at(name)));
    }
  }
  return found;
}

}  // namespace attnparity::inline call
