#include "framework/dump/unread.hpp"

#include <algorithm>

#include "framework/dump/unapplied_settings.hpp"
#include "framework/dump/unread_tensors.hpp"

namespace attnparity {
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

}  // namespace

UnreadFinder::UnreadFinder(const Dump& dump, const std::vector<Layer>& layers) {
  std::set<std::string> prefixes;
  for (const Layer& layer : layers) prefixes.insert(layer.prefix);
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
  const SettingContext context{call.problem, given, applied};
  std::vector<Unread> found;
  const auto add = [&](const std::string& name, std::optional<Unread> unread) {
    if (!unread) return;
    unread->name = dump.saved_name(name);
    found.push_back(std::move(*unread));
  };
  for (const std::string& owner : std::set<std::string>{prefix, ""}) {
    if (!names_.contains(owner)) continue;
    for (const std::string& name : names_.at(owner)) {
      // A layer's own value stands in for the shared one.
      const auto is_in = [&](const std::set<std::string>& used) {
        return used.contains(name) || used.contains(prefix + name);
      };
      if (dump.tensors.contains(name) && !is_in(reader.used().tensors)) {
        add(name, unread_tensor(reader, name, call, context));
      }
      if (dump.settings.contains(name) && !is_in(reader.used().settings)) {
        add(name, unapplied_setting(reader, name, numbers_in(dump.settings.at(name)), context));
      }
      if (dump.strings.contains(name))
        add(name, unapplied_setting(reader, name, numbers_in(dump.strings.at(name)), context));
    }
  }
  return found;
}

}  // namespace attnparity
