#include "framework/call/dump/failures.hpp"

#include <cmath>
#include <set>

#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/common_names.hpp"
#include "framework/call/dump/layers.hpp"
#include "framework/call/dump/result_names.hpp"
#include "framework/call/dump/suspect.hpp"

namespace attnparity::inline call {
namespace {

/// `out_triton` or `outputs.flash`, or the first item of what that returned. An LSE or a gradient is optional.
bool names_an_implementations_output(std::string name) {
  if (name.ends_with(".0")) name.resize(name.size() - 2);
  const auto dotted = split_result_name(common_name(name));
  const auto result = dotted ? dotted : split_at_underscore(name);
  if (!result || result->word != "out" || result->suffix.rfind('.') != 0) return false;
  return names_a_variant(result->suffix.substr(result->suffix.find_last_of("._")));  // Not out_ref_path.
}

bool names_a_missing_output(const std::string& name, const std::set<std::string>& held) {
  const std::string common = common_name(name);
  const auto result = split_result_name(common);
  const auto named = held.lower_bound(common + '.');
  return result && result->word == "out" && result->suffix.empty() && names_a_result(name) && !held.contains(common) &&
         (named == held.end() || !named->starts_with(common + '.'));
}

/// There `out=None` asks a call to allocate one, and `output` or `error` is a path.
bool is_among_options(const std::string& name) {
  return has_word(name.substr(0, name.rfind('.') + 1),
                  {"args", "kwargs", "config", "cfg", "hparams", "opt", "opts", "options", "settings", "module"});
}

bool is_error_message(const std::string& name, const std::string& text) {
  const std::string own = last_part(name);
  if (own == "status") return has_word(text, {"failed", "error", "crashed", "oom"});
  const bool is_prose = own == "error" || text.find(' ') != std::string::npos;  // Not error_metric="max_abs".
  return has_word(name, {"error", "errors", "exception", "traceback"}) && is_prose && !numbers_in(text);
}

}  // namespace

void mark_failures(Dump& part, const std::vector<std::string>& nones) {
  std::set<std::string> held;
  std::vector<std::string> failed;
  for (const auto& [name, stored] : part.tensors) {
    const auto* tensor = std::get_if<Tensor>(&stored);
    if (tensor != nullptr && tensor->rank() > 0) held.insert(common_name(name));
    const bool is_failure =
        tensor == nullptr ? std::get<Unreadable>(stored).is_exception()
                          : tensor->rank() == 0 && std::isnan(tensor->at({})) && names_a_result(common_name(name));
    // A metric such as MeanSquaredError is a torch.nn.Module.
    if (is_failure && !part.tensors.contains(name + ".training")) failed.push_back(name);
  }
  for (const std::string& name : nones) {
    if (names_an_implementations_output(name) || names_a_missing_output(name, held)) failed.push_back(name);
  }
  for (const auto& [name, text] : part.strings) {
    if (text.ends_with(".npy")) continue;
    if (is_error_message(name, text) || names_an_implementations_output(name)) failed.push_back(name);
  }
  for (const std::string& name : failed) {
    if (is_among_options(name)) continue;
    part.tensors.erase(name);
    part.strings.erase(name);
    // A file with no tensor is named instead: ignoring its `out` would take that of the other files too.
    part.strings[held.empty() ? part.name : name] = failure_mark;
  }
}

}  // namespace attnparity::inline call
