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

/// The checker's advice names a flag of the program, where a Python user gives a keyword.
std::string with_keywords(std::string text) {
  for (const Layout& layout : layouts) {
    const std::string flag = fmt::format("--layout {}", layout.name);
    const std::size_t at = text.find(flag);
    if (at != std::string::npos) text.replace(at, flag.size(), fmt::format("layout=\"{}\"", layout.name));
  }
  return text;
}

Report check_dump(const Dump& dump, const CheckOptions& options) {
  try {
    Report report = check_dumps({dump}, options, make_oracle);
    report.provenance.version = version();
    for (std::string& note : report.notes) note = with_keywords(note);
    return report;
  } catch (const InputError& error) {
    throw InputError(with_keywords(error.what()));
  }
}

Report check_tensors(const std::string& name, const std::map<std::string, Tensor>& tensors,
                     const std::optional<std::string>& mask, bool is_causal, std::optional<double> scale,
                     std::optional<double> softcap, const std::string& layout, const std::string& profile) {
  const CheckOptions options{.mask = mask,
                             .causal = is_causal ? std::optional(Alignment::top_left) : std::nullopt,
                             .scale = scale,
                             .softcap = softcap,
                             // The checker doubts an unlikely shape only if no layout was chosen.
                             .layout = layout == layouts.front().name ? std::nullopt : std::optional(layout),
                             .profile = load_profile(profile)};
  const Dump dump{name, {tensors.begin(), tensors.end()}};
  return without_gil([&] { return check_dump(dump, options); });
}

}  // namespace

void bind_check(nb::module_& module) {
  nb::list names;
  for (const Layout& layout : layouts) names.append(std::string(layout.name));
  module.attr("LAYOUTS") = nb::tuple(names);

  module.def("check_tensors", check_tensors, "name"_a, "tensors"_a, nb::kw_only(), "mask"_a.none(), "is_causal"_a,
             "scale"_a.none(), "softcap"_a.none(), "layout"_a, "profile"_a);
}

}  // namespace attnparity::python
