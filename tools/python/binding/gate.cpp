#include "framework/runs/gate/gate.hpp"

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/problem/edits.hpp"
#include "reference/reference.hpp"
#include "scenarios/suite.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/python_backend.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/baseline_file.hpp"

namespace attnparity::python {
namespace {

using namespace nb::literals;

/// It is open though the crash may be a known failure, or in a call that only asked what the function takes.
void add_lost_device(const PythonBackend& backend, Report& report) {
  if (!backend.fatal_case()) return;
  report.asked.push_back({Asked::Kind::run, backend.name(),
                          fmt::format("A crash in case '{}', or in a variation of it, left the device unusable in this "
                                      "process, so no later case was run.",
                                      *backend.fatal_case()),
                          "Start a new process, and replay that case, or choose others with case= or shard=."});
}

/// Lambdas share a name, and so do partials. The first in a baseline keeps it, and the others add their fingerprint.
std::string name_in(const BaselineFile& file, const std::string& name, const std::string& fingerprint, Report& part) {
  const Baseline baseline = file.load();
  std::string own = fmt::format("{}-{}", name, fingerprint);
  if (has_backend(baseline, own)) return own;
  const auto is_anothers = [&](const auto& item) {
    const Measurement& entry = item.second;
    return entry.backend == name && entry.source.starts_with("function ") && !entry.source.ends_with(fingerprint);
  };
  if (std::ranges::none_of(baseline, is_anothers)) return name;
  const std::string entries =
      fmt::format("the entries of another {0} in {1} (if that is this one, give name=\"{0}\")", name, file.path);
  if (!file.updates)
    throw InputError(fmt::format("baseline has only {}; add its own with {}", entries, file.how_to_update));
  part.asked.push_back({.kind = Asked::Kind::baseline, .name = entries, .excused = true});
  return own;
}

/// A write that fails must not lose the report.
void update(const BaselineFile& file, Report& report) {
  try {
    report.notes.push_back(without_gil([&] { return file.update(report); }));
  } catch (const InputError& error) {
    report.asked.push_back(
        {Asked::Kind::run, file.path, sentence(fmt::format("The baseline was not updated: {}", error.what()))});
  }
}

/// The function is judged on the call that it gets. A sum of its rounded dK or dV would be an error of ours.
PrepareCall preparing_for(nb::handle kernel, PythonBackend& backend) {
  const bool takes_grouped_heads = nb::cast<bool>(kernel.attr("takes_grouped_heads"));
  return [&backend, takes_grouped_heads](const GateCase& item, const Problem& drawn) {
    backend.begin_case(item);
    return takes_grouped_heads ? drawn : with_repeated_kv_heads(drawn);
  };
}

bool has_grouped_heads(const GateCase& item) { return size_on(item.traits, "group") > 1; }

/// One field of a `Request` of gating/job.py.
template <class Value>
Value field_of(nb::handle request, const char* name) {
  return nb::cast<Value>(request.attr(name));
}

using Texts = std::vector<std::string>;
using MaybeText = std::optional<std::string>;

Asked repeated_heads(const MaybeText& keyword) {
  Asked item{.kind = Asked::Kind::setting, .name = "grouped heads, which were repeated", .excused = true};
  if (keyword) {
    item.name += fmt::format(" as it has no {}", *keyword);
    item.remedy = fmt::format("Declare {} to get K and V with fewer heads.", *keyword);
  }
  return item;
}

GateOptions options_of(nb::handle request, nb::handle replay, nb::handle progress) {
  const auto shard = field_of<MaybeText>(request, "shard");
  GateOptions options{.case_patterns = field_of<Texts>(request, "cases"),
                      .shard = shard ? parse_shard(*shard) : Shard{},
                      .require_all = field_of<bool>(request, "require_all"),
                      .demands = parse_demands(field_of<Texts>(request, "require")),
                      .replay = nb::cast<std::string>(replay.attr("whole")(nb::none()))};
  options.replay_cases = [replay](const Texts& cases, const std::string& /*backend*/) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(replay.attr("some_cases")(cases));
  };
  options.progress = progress_through(progress);
  return options;
}

BaselineFile baseline_of(nb::handle request) {
  return {field_of<MaybeText>(request, "baseline").value_or(""),
          field_of<bool>(request, "updates_baseline"),
          "update_baseline=True",
          "accept=",
          field_of<Texts>(request, "accept"),
          field_of<MaybeText>(request, "baseline_copy")};
}

Suite suite_of(nb::handle request, SuiteFiles& files) {
  return load_suite(field_of<std::string>(request, "suite"),
                    {field_of<Texts>(request, "overrides"), field_of<Texts>(request, "cases"),
                     field_of<Index>(request, "search"), field_of<Index>(request, "seed")},
                    files);
}

/// What is wrong with a file is said here, by its own path, and not by a worker that was sent a copy.
SuiteFiles read_gate_files(nb::handle request) {
  load_profile(field_of<std::string>(request, "profile"));
  SuiteFiles files;
  suite_of(request, files);
  if (const BaselineFile file = baseline_of(request); !file.path.empty()) file.load();
  return files;
}

std::string name_of(nb::handle request, Report& part) {
  const auto name = field_of<std::string>(request, "name");
  const auto fingerprint = field_of<std::string>(request, "fingerprint");
  const BaselineFile file = baseline_of(request);
  return file.path.empty() || fingerprint.empty() ? name : name_in(file, name, fingerprint, part);
}

/// A GatePart as Python can pickle it.
using TraceFields = std::tuple<std::string, bool, std::optional<Traits>, double>;
using PartFields = std::pair<Report, std::vector<TraceFields>>;

/// One function's run, to be made whole or in parts. With another build, it is that one's until it is given its report.
class Gate {
 public:
  Gate(nb::handle kernel, const Suite& suite, nb::handle request, nb::handle replay, nb::handle progress,
       const Report* old)
      : kernel_(kernel),
        backend_(kernel, name_of(request, part_), load_profile(field_of<std::string>(request, "profile")),
                 field_of<bool>(request, "has_default_profile")),
        options_(options_of(request, replay, progress)),
        suite_(suite),
        replay_(nb::cast<std::string>(replay.attr("whole")(request.attr("shard")))) {
    const auto fingerprint = field_of<std::string>(request, "fingerprint");
    options_.sources = {{backend_.name(), fingerprint.empty() ? "function" : "function " + fingerprint}};
    options_.prepare = preparing_for(kernel, backend_);
    const auto against = field_of<MaybeText>(request, "against");
    const OtherBuild build{against.value_or(""), {}, options_};
    if (against && old == nullptr) {
      options_ = build.own_options();
      is_other_build_ = true;
      return;
    }
    part_.asked.push_back(
        asked_backend(backend_.name(), "Declare the keywords that its cases need, or fit them with overrides=."));
    if (const BaselineFile file = baseline_of(request); !file.path.empty()) file.open({&backend_}, {}, options_, part_);
    if (old == nullptr) return;
    build.open(*old->gate, {&backend_}, {}, options_, part_);
    part_.asked.insert(part_.asked.end(), old->asked.begin(), old->asked.end());
  }

  Index count_cases() { return count_gate_cases(suite_, backend_, options_); }

  Report run() {
    return completed(without_gil([&] { return run_gate(suite_, {&backend_}, make_oracle, options_); }));
  }

  PartFields run_part(Index first, Index count) {
    GatePart part = without_gil([&] { return run_gate_part(suite_, backend_, make_oracle, options_, first, count); });
    PartFields fields(std::move(part.report), std::vector<TraceFields>());
    for (const CaseTrace& of : part.traces) fields.second.emplace_back(of.name, of.needs_cause, of.traits, of.seconds);
    return fields;
  }

  Report join(std::vector<PartFields> fields, const std::set<std::string>& deadly, bool may_call) {
    std::vector<GatePart> parts;
    for (auto& [report, traces] : fields) {
      GatePart& part = parts.emplace_back(GatePart{std::move(report), {}});
      for (const TraceFields& trace : traces) part.traces.push_back(std::make_from_tuple<CaseTrace>(trace));
    }
    if (!may_call) options_.investigation.probed_failures = 0;
    return completed(
        without_gil([&] { return join_gate_parts(suite_, backend_, make_oracle, options_, parts, deadly); }));
  }

 private:
  Report completed(Report report) {
    report.provenance.replay = replay_;
    if (!is_other_build_ && !nb::cast<bool>(kernel_.attr("takes_grouped_heads")) &&
        std::ranges::any_of(select_cases(suite_, options_.case_patterns), has_grouped_heads)) {
      part_.asked.push_back(repeated_heads(nb::cast<MaybeText>(kernel_.attr("keyword_for_grouped_heads"))));
    }
    add_items_and_notes(part_, report);
    add_lost_device(backend_, report);
    return report;
  }

  nb::handle kernel_;
  Report part_;
  PythonBackend backend_;
  GateOptions options_;
  const Suite& suite_;
  std::string replay_;
  bool is_other_build_ = false;
};

}  // namespace

void bind_gate(nb::module_& module) {
  nb::class_<Suite>(module, "Suite")
      .def(nb::new_([](nb::handle request) {
             auto files = field_of<SuiteFiles>(request, "suite_files");
             return suite_of(request, files);
           }),
           "request"_a);
  nb::class_<Gate>(module, "Gate")
      .def(nb::init<nb::handle, const Suite&, nb::handle, nb::handle, nb::handle, const Report*>(), "kernel"_a,
           "suite"_a, "request"_a, "replay"_a, "progress"_a, "old"_a.none(), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>(), nb::keep_alive<1, 5>(), nb::keep_alive<1, 6>())
      .def("count_cases", &Gate::count_cases)
      .def("run", &Gate::run)
      .def("run_part", &Gate::run_part, "first"_a, "count"_a)
      .def("join", &Gate::join, "parts"_a, "deadly"_a, "may_call"_a);
  module.def("is_builtin_profile", [](const std::string& name) { return is_builtin_profile(name); }, "name"_a);
  module.def("read_gate_files", read_gate_files, "request"_a);
  module.def(
      "update_baseline", [](nb::handle request, Report& report) { update(baseline_of(request), report); }, "request"_a,
      "report"_a);
}

}  // namespace attnparity::python
