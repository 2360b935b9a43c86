#include "framework/harness/check.hpp"

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "framework/core/error.hpp"
#include "framework/core/version.hpp"
#include "framework/dump/layout.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// The checker speaks of the program's flags and a dump's tensors, where a Python user gave keywords.
std::string with_keywords(std::string text, const std::string& mask_name) {
  const auto replace = [&](const std::string& words, const std::string& others) {
    if (const std::size_t at = text.find(words); at != std::string::npos) text.replace(at, words.size(), others);
  };
  for (const Layout& layout : layouts) {
    replace(fmt::format("--layout {}", layout.name), fmt::format("layout=\"{}\"", layout.name));
  }
  replace("the boolean tensor 'mask'", "from " + mask_name);
  replace("the additive tensor 'mask'", "from " + mask_name);
  return text.substr(0, text.find(", or give --masked-at"));
}

Report check_dump(const Dump& dump, const CheckOptions& options, const std::string& mask_name) {
  try {
    Report report = check_dumps({dump}, options, make_oracle);
    report.provenance.version = version();
    for (std::string& note : report.notes) note = with_keywords(note, mask_name);
    return report;
  } catch (const InputError& error) {
    throw InputError(with_keywords(error.what(), mask_name));
  }
}

Report check_tensors(const std::string& name, const std::map<std::string, Tensor>& tensors,
                     const std::optional<std::string>& mask, const std::string& mask_name, bool is_causal,
                     std::optional<double> scale, std::optional<double> softcap, const std::string& layout,
                     const std::string& profile) {
  const CheckOptions options{.mask = mask,
                             .causal = is_causal ? std::optional(Alignment::top_left) : std::nullopt,
                             .scale = scale,
                             .softcap = softcap,
                             // The checker doubts an unlikely shape only if no layout was chosen.
                             .layout = layout == layouts.front().name ? std::nullopt : std::optional(layout),
                             .profile = load_profile(profile)};
  const Dump dump{name, {tensors.begin(), tensors.end()}};
  return without_gil([&] { return check_dump(dump, options, mask_name); });
}

}  // namespace

void bind_check(nb::module_& module) {
  nb::list names;
  for (const Layout& layout : layouts) names.append(std::string(layout.name));
  module.attr("LAYOUTS") = nb::tuple(names);

  module.def("check_tensors", check_tensors, "name"_a, "tensors"_a, nb::kw_only(), "mask"_a.none(), "mask_name"_a,
             "is_causal"_a, "scale"_a.none(), "softcap"_a.none(), "layout"_a, "profile"_a);
}

}  // namespace attnparity::python
