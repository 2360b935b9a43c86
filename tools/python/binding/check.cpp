#include "framework/runs/check/check.hpp"

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "framework/call/dump/saved_call.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/gradients.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

Report check_outputs(const Problem& problem, const Tensor& out, const std::optional<Tensor>& lse,
                     const std::map<std::string, Tensor>& gradients,
                     const std::map<std::string, Tensor>& parameter_gradients, const std::string& description,
                     const std::string& profile, const std::optional<std::string>& out_dtype,
                     std::optional<Index> sample_rows) {
  const std::vector<SavedOutput> outputs{
      {"out", load_profile(profile), {out, lse, gradients_from(gradients, parameter_gradients)}}};
  const CheckOptions options{.front = Front::python,
                             .sample_rows = sample_rows,
                             .out_dtype = out_dtype ? std::optional(parse_float_dtype(*out_dtype)) : std::nullopt,
                             .note_prefix = "call: "};
  Report report = without_gil([&] { return check(problem, outputs, make_oracle, options); });
  report.notes.insert(report.notes.begin(), fmt::format("{}judged with {}; {}.", options.note_prefix, description,
                                                        describe_profiles(outputs)));
  return report;
}

}  // namespace

void bind_check(nb::module_& module) {
  nb::list names;
  for (const Layout& layout : layouts) names.append(std::string(layout.name));
  module.attr("LAYOUTS") = nb::tuple(names);

  module.def("reshaped", &Tensor::reshaped);
  module.def("with_one_batch_axis", with_one_batch_axis);
  module.def("describe_call", describe_call);
  module.def("check", check_outputs, "problem"_a, "out"_a, nb::kw_only(), "lse"_a.none(), "gradients"_a,
             "parameter_gradients"_a, "description"_a, "profile"_a, "out_dtype"_a.none(), "sample_rows"_a.none());
}

}  // namespace attnparity::python
