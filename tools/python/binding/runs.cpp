#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/noise.hpp"
#include "framework/runs/compare/conclusion.hpp"
#include "framework/runs/compare/diff.hpp"
#include "framework/runs/compare/propagation.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// The ways in which a side is run.
enum class Pass { real, promoted, matched, rounded, noisy, perturbed, alike };

void add_trace(RunComparison& self, RunSide& side, Pass pass, const Trace& given) {
  Trace trace = self.paired(given);
  if (pass == Pass::noisy || pass == Pass::perturbed) {
    (pass == Pass::noisy ? side.noisy : side.perturbed).push_back(std::move(trace));
  } else {
    (pass == Pass::real       ? side.real
     : pass == Pass::promoted ? side.promoted
     : pass == Pass::matched  ? side.matched
     : pass == Pass::rounded  ? side.rounded
                              : side.alike) = std::move(trace);
  }
}

Trace make_trace(std::vector<TracedCall> calls, const std::vector<std::pair<std::string, Tensor>>& outputs) {
  Trace trace{std::move(calls)};
  for (const auto& [name, value] : outputs) trace.outputs.push_back({name, value});
  return trace;
}

/// Whether two promoted runs of one program agree, as far as fp32 could tell.
bool agree(const Trace& a, const Trace& b) {
  const Figures errors = distances(a, b);
  const Figures sizes = magnitudes(b);
  const double largest = sizes.outputs.empty() ? 0 : std::ranges::max(sizes.outputs);
  return std::ranges::all_of(errors.outputs, [&](double error) { return error <= fp32_roundoff * largest; });
}

DumpOptions with_profile(const std::optional<Profile>& profile, const Closeness& closeness = {}) {
  return {.call = {.profile = profile}, .closeness = closeness};
}

void bind_traces(nb::module_& module) {
  nb::class_<TracedCall>(module, "TracedCall")
      .def(nb::new_([](Index layer, const std::string& name, const Problem& problem, const Tensor& out,
                       const Profile& profile) {
             return without_gil([&] { return TracedCall(layer, name, problem, out, profile); });
           }),
           "layer"_a, "name"_a, "problem"_a, "out"_a, "profile"_a)
      .def_ro("problem", &TracedCall::problem)
      .def_ro("out", &TracedCall::out)
      .def_rw("is_spelled_out", &TracedCall::is_spelled_out)
      .def_rw("asked", &TracedCall::asked)
      .def_rw("gradients", &TracedCall::gradients);
  nb::class_<Trace>(module, "Trace")
      .def(nb::new_(&make_trace), "calls"_a, "outputs"_a)
      .def("agrees_with",
           [](const Trace& self, const Trace& other) { return without_gil([&] { return agree(self, other); }); })
      .def("has_bits_of", [](const Trace& self, const Trace& other) {
        return std::ranges::equal(self.outputs, other.outputs, bit_identical, &NamedOutput::value, &NamedOutput::value);
      });
  module.attr("HIDING_BIAS") = hiding_bias;
  module.def("effective_mask",
             [](const Problem& problem) { return without_gil([&] { return effective_mask(problem); }); });
  module.def("live_rows", [](const Mask& mask) { return without_gil([&] { return live_rows(mask); }); });
  module.def("on_rows", on_rows);
  module.def("noisy_attention", [](const Problem& problem, std::uint64_t seed, Index run, Index layer) {
    return without_gil([&] { return noisy_attention(problem, make_oracle, Random(seed).stream(run).stream(layer)); });
  });
}

void bind_side(nb::module_& module) {
  nb::enum_<Pass>(module, "Pass")
      .value("REAL", Pass::real)
      .value("PROMOTED", Pass::promoted)
      .value("MATCHED", Pass::matched)
      .value("ROUNDED", Pass::rounded)
      .value("NOISY", Pass::noisy)
      .value("PERTURBED", Pass::perturbed)
      .value("ALIKE", Pass::alike);
  nb::enum_<Returned>(module, "Returned")
      .value("OUTPUTS", Returned::outputs)
      .value("GRADIENTS", Returned::gradients)
      .value("DECODING", Returned::decoding);
  nb::class_<RunSide>(module, "RunSide")
      .def_ro("name", &RunSide::name)
      .def_rw("has_backward", &RunSide::has_backward)
      .def_rw("has_choices", &RunSide::has_choices)
      .def_rw("has_fp8", &RunSide::has_fp8)
      .def_rw("fault", &RunSide::fault)
      .def_rw("wrong_choice", &RunSide::wrong_choice)
      .def_rw("doubt", &RunSide::doubt)
      .def(
          "set_types",
          [](RunSide& self, const std::string& real, const std::string& promoted) {
            self.narrowest = parse_dtype(real);
            self.narrowest_promoted = parse_dtype(promoted);
          },
          "real"_a, "promoted"_a)
      .def("add_isolated", [](RunSide& self, const TracedCall& call) { self.isolated.emplace(call.layer, call.out); });
}

void read_side(RunComparison& self, const std::string& name, const std::filesystem::path& path,
               const std::optional<Profile>& profile, CallLog& log) {
  const Trace* partner = self.sides().empty() ? nullptr : &standard_side(self, log).truth();
  run_without_gil([&] { read_recording(path, with_profile(profile), partner, self.add(name), log); });
}

Report make_report(const RunComparison& self, const CallLog& log, bool gives_logits,
                   const std::optional<Tensor>& targets, double atol, double rtol) {
  return without_gil([&] { return report_on_runs(self, log, {gives_logits, targets}, {atol, rtol}); });
}

}  // namespace

void bind_runs(nb::module_& module) {
  bind_traces(module);
  bind_side(module);
  module.attr("NOISY_RUNS") = noisy_runs;
  module.attr("FAR_ABOVE") = far_above;
  module.attr("EXACT_NAME") = exact_name;
  nb::class_<RunComparison>(module, "RunComparison")
      .def(nb::init())
      .def("add", &RunComparison::add, nb::rv_policy::reference_internal)
      .def("add_trace", add_trace)
      .def("demote", &RunComparison::demote)
      .def(
          "drift",
          [](RunComparison& self, const RunSide& side, const Trace& trace) {
            const Excess excess = without_gil([&] { return self.drift(side, self.paired(trace)); });
            return relative(excess.rel_l2, excess.band);
          },
          "How many times the top of its band another run of the side is from its real one.")
      .def("add_dump", read_side, "name"_a, "path"_a, "profile"_a.none(), "log"_a)
      .def("differ",
           [](const RunComparison& self, const RunSide& a, const RunSide& b) {
             return without_gil([&] { return self.contrast(a, b).difference.has_value(); });
           })
      .def(
          "over_limit",
          [](const RunComparison& self, const RunSide& a, const RunSide& b) {
            const PromotedPair figures = without_gil([&] { return self.contrast(a, b).figures; });
            return relative(figures.output_rel_l2, figures.output_limit);
          },
          "How many times their limit the runs' results are apart.")
      .def("needs_rounding",
           [](const RunComparison& self, const RunSide& side, const RunSide& other) {
             return without_gil([&] { return self.needs_rounding(side, other); });
           })
      .def("band_side", [](const RunComparison& self,
                           const RunSide& side) { return without_gil([&] { return self.band_side(side).name; }); })
      .def("is_far",
           [](const RunComparison& self, const RunSide& side) {
             return without_gil([&] { return self.excess(side, side.real.value()).is_far(); });
           })
      .def("conclude",
           [](const RunComparison& self, Returned returned, CallLog& log) {
             run_without_gil([&] {
               conclude(self, returned, log);
               if (returned == Returned::gradients) log.record().gradients = gradient_rows(self, log);
             });
           })
      .def("report", make_report, "log"_a, "gives_logits"_a, "targets"_a.none(), "atol"_a, "rtol"_a);
  module.def(
      "diff",
      [](const std::array<std::filesystem::path, 2>& paths, const std::array<std::string, 2>& names,
         const std::optional<Profile>& profile, double atol, double rtol) {
        return without_gil(
            [&] { return diff_recordings(paths, names, with_profile(profile, {atol, rtol}), make_oracle); });
      },
      "paths"_a, "names"_a, "profile"_a.none(), "atol"_a, "rtol"_a);
}

}  // namespace attnparity::python
