#include "framework/call/dump/result_names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "framework/base/core/words.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/common_names.hpp"
#include "framework/call/dump/layers.hpp"

namespace attnparity::inline call {
namespace {

/// Whether `tensor` has as many elements as an output of that layer, in any layout and with its heads merged or not.
bool has_size_of_output(const Dump& dump, const std::string& prefix, const Tensor& tensor) {
  std::vector<const Tensor*> inputs;
  for (const char* name : {"q", "k", "v"}) {
    const Tensor* own = dump.find(prefix + name);
    inputs.push_back(own != nullptr ? own : dump.find(name));
    if (inputs.back() == nullptr) return false;
  }
  return static_cast<double>(tensor.numel()) * inputs[1]->numel() ==
         static_cast<double>(inputs[0]->numel()) * inputs[2]->numel();
}

class Renamer {
 public:
  explicit Renamer(Dump& dump) : dump_(dump) {}

  void run() && {
    name_by_underscores();
    unpack_tuples();
    if (!changes_.empty()) dump_.notes.push_back(fmt::format("{}: read {}.", dump_.name, fmt::join(changes_, ", ")));
  }

 private:
  void rename(const std::string& from, const std::string& to, bool is_noted = true) {
    if (dump_.tensors.contains(to)) return;
    dump_.rename(from, to);
    if (is_noted) changes_.insert(fmt::format("{} as {}", in_any_layer(from), in_any_layer(to)));
  }

  static std::string in_any_layer(const std::string& name) {
    const auto parts = split_result_name(name);
    const std::size_t length = parts ? parts->prefix.size() : name.rfind('.') + 1;
    return name_pattern(name.substr(0, length)) + name.substr(length);
  }

  void name_by_underscores() {
    std::set<std::string> with_output;
    std::vector<std::pair<std::string, DumpName>> variants;
    for (const auto& [name, stored] : dump_.tensors) {
      const Tensor* tensor = std::get_if<Tensor>(&stored);
      if (const auto own = split_result_name(name)) {
        if (own->word == "out") with_output.insert(own->prefix);
      } else if (tensor != nullptr && is_float(tensor->dtype()) && !dump_.excused.contains(name)) {
        if (const auto variant = split_at_underscore(name)) variants.emplace_back(name, *variant);
      }
    }
    // Outputs come first, as the others need theirs.
    std::ranges::stable_partition(variants, [](const auto& variant) { return variant.second.word == "out"; });
    for (const auto& [name, variant] : variants) {
      const auto& [prefix, word, suffix] = variant;
      const std::string out = fmt::format("{}out{}", prefix, suffix);
      const bool follows_output = word == "out" ? is_later_item(out) : has_output(out);
      const bool is_output =
          word == "out" && !with_output.contains(prefix) && has_size_of_output(dump_, prefix, *dump_.find(name));
      if (follows_output || is_output) rename(name, fmt::format("{}{}{}", prefix, word, suffix));
    }
  }

  bool has_output(const std::string& out) const {
    return dump_.tensors.contains(out) || dump_.tensors.contains(out + ".0");
  }
  bool is_later_item(const std::string& name) const {
    return name[name.size() - 2] == '.' && dump_.tensors.contains(name.substr(0, name.size() - 1) + '0');
  }

  /// A list of outputs stays one: its items have one size.
  void unpack_tuples() {
    std::vector<DumpName> tuples;
    for (const auto& entry : dump_.tensors) {
      const auto name = split_result_name(entry.first);
      if (!name || name->word != "out" || !name->suffix.ends_with(".0") || dump_.chosen.contains(entry.first)) continue;
      tuples.push_back({name->prefix, name->word, name->suffix.substr(0, name->suffix.size() - 2)});
    }
    for (const auto& [prefix, word, suffix] : tuples) {
      const std::string out = fmt::format("{}{}{}", prefix, word, suffix);
      const Tensor* first = dump_.find(out + ".0");
      std::vector<std::string> others;
      for (int item = 1; item < most_items; ++item) {
        if (const std::string name = fmt::format("{}.{}", out, item); dump_.find(name) != nullptr)
          others.push_back(name);
      }
      if (first == nullptr || first->rank() == 0 || others.empty()) continue;
      const Tensor& second = *dump_.find(others[0]);
      if (second.numel() == first->numel()) continue;
      if (is_float(second.dtype()) && second.numel() * first->shape().back() == first->numel()) {
        rename(others[0], fmt::format("{}lse{}", prefix, suffix));
      }
      for (const std::string& name : others) {  // Out of the way of the outputs.
        if (dump_.tensors.contains(name))
          rename(name, fmt::format("{}item_{}_of_out{}", prefix, name.back(), suffix), false);
      }
      rename(out + ".0", out);
    }
  }

  static constexpr int most_items = 10;  ///< As many as the longest result of PyTorch's attention operators has.

  Dump& dump_;
  std::set<std::string> changes_;
};

}  // namespace

std::optional<DumpName> split_at_underscore(const std::string& name) {
  const bool in_tuple = name.size() > 2 && name[name.size() - 2] == '.' && name.back() >= '0' && name.back() <= '9';
  const std::string stem = name.substr(0, name.size() - (in_tuple ? 2 : 0));
  const std::string prefix = stem.substr(0, stem.rfind('.') + 1);
  const std::string last = stem.substr(prefix.size());
  std::optional<DumpName> best;
  for (std::size_t at = last.find('_'); at != std::string::npos; at = last.find('_', at + 1)) {
    const std::string before = last.substr(0, at);
    const std::string after = last.substr(at + 1);
    for (const auto& [spelling, backend] : {std::pair(before, after), std::pair(after, before)}) {
      const bool lists_gradients = in_tuple && spelling == "grads";
      const std::string word = common_name(lists_gradients ? spelling + name.substr(stem.size()) : spelling);
      if (backend.empty() || !split_result_name(word) || names_another_step(backend)) continue;
      const std::string suffix = fmt::format(".{}{}", backend, lists_gradients ? "" : name.substr(stem.size()));
      if (!best || suffix.size() < best->suffix.size()) best = {prefix, word, suffix};
    }
  }
  return best;
}

void adopt_result_names(Dump& dump) { Renamer(dump).run(); }

}  // namespace attnparity::inline call
