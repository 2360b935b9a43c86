#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "framework/core/version.hpp"
#include "framework/dump/writer.hpp"
#include "framework/model/comparison.hpp"
#include "framework/model/training.hpp"
#include "framework/report/names.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/backends.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Step = std::optional<Index>;
/// A call's output, with its dq, dk and dv if it had a dout; or no tensors, with a verdict and its reason.
using Outcome = std::tuple<std::vector<Tensor>, std::string, std::string>;

Verdict verdict_of_refusal(const std::string& name) {
  if (name == verdict_name(Verdict::unsupported)) return Verdict::unsupported;
  return name == verdict_name(Verdict::fail) ? Verdict::fail : Verdict::crashed;
}

Attempt as_attempt(const Outcome& outcome) {
  const auto& [tensors, verdict, reason] = outcome;
  if (tensors.empty()) return {.verdict = verdict_of_refusal(verdict), .reason = reason};
  Outputs outputs{tensors.front()};
  if (tensors.size() > 1) outputs.gradients = {tensors.at(1), tensors.at(2), tensors.at(3)};
  return {.outputs = outputs};
}

Outcome refusal(Verdict verdict, const std::string& reason) {
  return {std::vector<Tensor>(), std::string(verdict_name(verdict)), reason};
}

Report with_provenance(Report report, const std::string& title, std::optional<std::uint64_t> seed,
                       const std::vector<std::string>& notes) {
  report.provenance = {.version = std::string(version()), .title = title, .replay = "", .seed = seed};
  report.notes = notes;
  return report;
}

/// A built-in backend, as a model's attention.
struct ModelKernel {
  std::shared_ptr<Backend> backend;
};

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  std::ranges::transform(backend_registry(), std::back_inserter(names), &BackendEntry::name);
  return names;
}

Outcome run_kernel(const ModelKernel& kernel, const Problem& problem, const std::optional<Tensor>& dout) {
  const Attempt call = without_gil([&] { return attempt(*kernel.backend, dout ? problem.with_dout(*dout) : problem); });
  if (!call.outputs) return refusal(call.verdict, call.reason);
  if (!dout) return {std::vector{call.outputs->out}, "", ""};
  const auto& [dq, dk, dv] = call.outputs->gradients;
  if (!dq || !dk || !dv) return refusal(call.backward_verdict, call.backward_reason);
  return {std::vector{call.outputs->out, *dq, *dk, *dv}, "", ""};
}

ModelComparison make_comparison(std::string name, std::vector<std::string> layers,
                                const std::vector<std::tuple<std::string, std::string, std::string>>& implementations,
                                double atol, double rtol) {
  ModelSpec spec{std::move(name), std::move(layers), {}, make_oracle, {atol, rtol}};
  for (const auto& [label, device, profile] : implementations) {
    spec.implementations.push_back({label, device, load_profile(profile)});
  }
  return ModelComparison(std::move(spec));
}

std::string_view judge_call(ModelComparison& self, const std::string& name, Index layer, Step step, Oracle& oracle,
                            const Outcome& outcome) {
  return verdict_name(without_gil([&] { return self.judge_call(name, {layer, step}, as_attempt(outcome), oracle); }));
}

void judge_gradients(ModelComparison& self, const std::string& name, Index layer, Oracle& oracle,
                     const Outcome& outcome) {
  run_without_gil([&] { self.judge_gradients(name, layer, as_attempt(outcome), oracle); });
}

void add_gradients(ModelComparison& self, const std::string& name, double norm, double rel_l2,
                   const std::vector<std::array<double, 4>>& layers) {
  ModelGradients gradients{name, norm, rel_l2};
  for (const auto& [layer_norm, dq, dk, dv] : layers) gradients.layers.push_back({layer_norm, dq, dk, dv});
  self.add_gradients(std::move(gradients));
}

void judge_mask(ModelComparison& self, const std::string& name, Index layer, Step step, const Oracle& oracle,
                const Tensor& seen) {
  run_without_gil([&] { self.judge_mask(name, {layer, step}, oracle.problem().mask(), seen); });
}

void add_isolated_pairs(ModelComparison& self, Index layer, const std::vector<std::pair<std::string, Tensor>>& outs) {
  std::vector<BackendOutput> outputs;
  outputs.reserve(outs.size());
  for (const auto& [name, out] : outs) outputs.push_back({name, out});
  run_without_gil([&] { self.add_isolated_pairs(layer, outputs); });
}

/// An implementation's name, the token that it chose, that token's text, and its logits.
using Choice = std::tuple<std::string, Index, std::string, Tensor>;

void add_divergence(ModelComparison& self, Index sequence, Index step, const Choice& first, const Choice& second,
                    const Tensor& exact, const std::vector<Tensor>& noisy) {
  const auto& [a, token_a, text_a, logits_a] = first;
  const auto& [b, token_b, text_b, logits_b] = second;
  self.add_divergence({a, b, sequence, step, token_a, token_b, text_a, text_b}, {exact, noisy}, logits_a, logits_b);
}

Report make_report(const ModelComparison& self, const Propagation& propagation, const std::string& title,
                   std::uint64_t seed, const std::vector<std::string>& notes) {
  return with_provenance(without_gil([&] { return self.report(propagation); }), title, seed, notes);
}

/// A name, a device, and the verdict and reason with which it stopped, or two empty strings.
using Trainee = std::array<std::string, 4>;

Report training_report(const std::string& name, const std::vector<Trainee>& implementations,
                       const std::vector<TrainingRun>& runs, bool has_metric, const std::string& title,
                       const std::vector<std::string>& notes) {
  TrainingExperiment experiment{name, {}, runs, has_metric};
  for (const auto& [label, device, verdict, reason] : implementations) {
    experiment.implementations.push_back({label, device, verdict_of_refusal(verdict), reason});
  }
  return with_provenance(judge_training(experiment), title, std::nullopt, notes);
}

void bind_training(nb::module_& module) {
  nb::class_<TrainingRun>(module, "TrainingRun")
      .def(nb::init<std::string, Index, std::uint64_t, std::vector<double>, std::vector<double>, double>());
  module.attr("TRAINING_CONTROL") = TrainingRecord::control;
  module.def("training_report", training_report);
}

void bind_capture(nb::module_& module) {
  using Path = std::filesystem::path;
  module.def(
      "prepare_dump",
      [](const Path& path, const std::optional<std::string>& profile) {
        if (profile) named_profile(*profile);  // A dump can name only a built-in one.
        run_without_gil([&] { require_room_for_dump(path); });
      },
      "path"_a, "profile"_a.none());
  module.def("write_dump", [](const Path& path, const std::map<std::string, Tensor>& tensors, const Metadata& keys) {
    run_without_gil([&] { write_dump(path, tensors, keys); });
  });
}

void bind_attention(nb::module_& module) {
  nb::class_<ModelKernel>(module, "ModelKernel")
      .def(nb::new_([](const std::string& name) { return ModelKernel{std::move(make_backends({name}).front())}; }))
      .def_static("names", kernel_names)
      .def_prop_ro("device", [](const ModelKernel& self) { return self.backend->device(); })
      .def_prop_ro("profile", [](const ModelKernel& self) { return self.backend->profile().name; })
      .def("run", run_kernel, "problem"_a, "dout"_a = nb::none());
  module.def("rounded_attention", [](Oracle& oracle) {
    return without_gil([&] { return oracle.exact().out.to(oracle.problem().dtype()); });
  });
  module.def("noisy_attention", [](const Problem& problem, std::uint64_t seed, Index run, Index layer) {
    return without_gil([&] { return noisy_attention(problem, make_oracle, Random(seed).stream(run).stream(layer)); });
  });
}

void bind_propagation(nb::module_& module) {
  nb::class_<ForwardPass>(module, "ForwardPass").def(nb::init<std::vector<Tensor>, Tensor>());
  const auto make = [](const ForwardPass& exact, bool gives_logits, const std::optional<Tensor>& targets) {
    return without_gil([&] { return Propagation(exact, {gives_logits, targets}); });
  };
  nb::class_<Propagation>(module, "Propagation")
      .def(nb::new_(make), "exact"_a, "gives_logits"_a, "targets"_a.none())
      .def_ro_static("NOISY_PASSES", &Propagation::noisy_passes)
      .def_prop_ro_static("EXACT_NAME", [](nb::handle /*type*/) { return Propagation::exact_name; })
      .def("add_rounded",
           [](Propagation& self, const ForwardPass& pass) { run_without_gil([&] { self.add_rounded(pass); }); })
      .def("add_noisy",
           [](Propagation& self, const ForwardPass& pass) { run_without_gil([&] { self.add_noisy(pass); }); })
      .def("add_run", [](Propagation& self, const std::string& name, const ForwardPass& pass, const Tensor& repeated) {
        run_without_gil([&] { self.add_run(name, pass, repeated); });
      });
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_attention(module);
  bind_capture(module);
  bind_propagation(module);
  bind_training(module);
  nb::class_<ModelComparison>(module, "ModelComparison")
      .def(nb::new_(&make_comparison))
      .def("judge_call", judge_call, "name"_a, "layer"_a, "step"_a.none(), "oracle"_a, "outcome"_a)
      .def("judge_gradients", judge_gradients)
      .def("add_gradients", add_gradients)
      .def("judge_mask", judge_mask, "name"_a, "layer"_a, "step"_a.none(), "oracle"_a, "seen"_a)
      .def("add_isolated_pairs", add_isolated_pairs)
      .def("add_decoding", &ModelComparison::add_decoding)
      .def("add_divergence", add_divergence)
      .def("report", make_report);
}

}  // namespace attnparity::python
