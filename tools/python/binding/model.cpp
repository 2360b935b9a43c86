#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "framework/base/core/version.hpp"
#include "framework/call/dump/writer.hpp"
#include "framework/record/names.hpp"
#include "framework/runs/compare/call_log.hpp"
#include "framework/runs/compare/training.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/gradients.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// Of a call that gave nothing to judge.
Verdict parse_verdict(const std::string& name) {
  if (name == verdict_name(Verdict::unsupported)) return Verdict::unsupported;
  return name == verdict_name(Verdict::fail) ? Verdict::fail : Verdict::crashed;
}

std::string_view judge_call(CallLog& self, const CallSite& site, const Problem& problem, const Tensor& out,
                            const std::optional<Tensor>& lse, const std::map<std::string, Tensor>& gradients) {
  return verdict_name(without_gil([&] { return self.judge(site, problem, {out, lse, gradients_from(gradients)}); }));
}

/// An implementation's name, the token that it chose, that token's text, and its logits.
using Choice = std::tuple<std::string, Index, std::string, Tensor>;

void add_divergence(CallLog& self, Index sequence, Index step, const Choice& first, const Choice& second,
                    const Tensor& exact, const std::vector<Tensor>& noisy) {
  const auto& [a, token_a, text_a, logits_a] = first;
  const auto& [b, token_b, text_b, logits_b] = second;
  self.add_divergence({a, b, sequence, step, token_a, token_b, text_a, text_b}, {exact, noisy}, logits_a, logits_b);
}

/// A name, a device, and the verdict and reason with which it stopped, or two empty strings.
using Trainee = std::array<std::string, 4>;

Report training_report(const std::string& name, const std::vector<Trainee>& implementations,
                       const std::vector<TrainingRun>& runs, bool has_metric, const std::string& title,
                       const std::vector<std::string>& notes) {
  TrainingExperiment experiment{name, {}, runs, has_metric};
  for (const auto& [label, device, verdict, reason] : implementations) {
    experiment.implementations.push_back({label, device, parse_verdict(verdict), reason});
  }
  Report report = judge_training(experiment);
  report.provenance = {.version = std::string(version()), .title = title, .replay = ""};
  report.notes = notes;
  return report;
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
  module.def("dump_entries", [](const Problem& problem, const Tensor& out) {
    DumpEntries entries = without_gil([&] { return entries_of(problem, {out}); });
    return std::pair(std::move(entries.tensors), std::move(entries.settings));
  });
  module.def("write_dump", [](const Path& path, const std::map<std::string, Tensor>& tensors, const Metadata& keys) {
    run_without_gil([&] { write_dump(path, tensors, keys); });
  });
}

void bind_log(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def(nb::new_([](const std::string& name) { return load_profile(name); }), "name"_a);
  nb::class_<CallSite>(module, "CallSite")
      .def(nb::init<std::string, std::string, Profile, Index, std::optional<Index>, std::string>(), "backend"_a,
           "device"_a, "profile"_a, "layer"_a, "step"_a.none(), "module"_a)
      .def_rw("doubt", &CallSite::doubt)
      .def_ro("profile", &CallSite::profile);
  nb::class_<CallLog>(module, "CallLog")
      .def(nb::new_([](const std::string& name, const std::vector<std::string>& implementations) {
             return CallLog(name, implementations, make_oracle);
           }),
           "name"_a, "implementations"_a)
      .def("judge", judge_call, "site"_a, "problem"_a, "out"_a, "lse"_a.none(), "gradients"_a)
      .def(
          "refuse",
          [](CallLog& self, const CallSite& site, bool is_backward, const std::string& verdict,
             const std::string& reason) { self.refuse(site, is_backward, parse_verdict(verdict), reason); },
          "site"_a, "is_backward"_a, "verdict"_a, "reason"_a)
      .def("judge_mask",
           [](CallLog& self, const CallSite& site, const Mask& intended, const Mask& applied) {
             run_without_gil([&] { self.judge_mask(site, intended, applied); });
           })
      .def(
          "leave_open",
          [](CallLog& self, const std::string& name, const std::string& reason, const std::string& remedy) {
            self.ask({Asked::Kind::run, name, reason, remedy});
          },
          "name"_a, "reason"_a, "remedy"_a)
      .def("excuse", [](CallLog& self, const std::string& what) { self.ask({.name = what, .excused = true}); })
      .def("note", &CallLog::note)
      .def("has_judged", &CallLog::has_judged)
      .def("has_failed", &CallLog::has_failed)
      .def("set_repeatable",
           [](CallLog& self, const std::string& name, bool is_so) { self.record_of(name).repeatable = is_so; })
      .def("set_decoding_steps",
           [](CallLog& self, const std::string& name, Index steps) { self.record_of(name).decoding_steps = steps; })
      .def("add_divergence", add_divergence)
      .def("report", &CallLog::report);
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_capture(module);
  bind_training(module);
  bind_log(module);
}

}  // namespace attnparity::python
