#include "framework/record/report.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "framework/record/names.hpp"
#include "framework/record/outcome.hpp"
#include "reports/formats.hpp"
#include "reports/html.hpp"
#include "reports/json.hpp"
#include "reports/terminal.hpp"
#include "reports/terminal/progress_text.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/lineup.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

void save(const Report& report, const nb::bytes& encoded_path) {
  const std::string path(encoded_path.c_str(), encoded_path.size());
  save_report(report, format_for_path(path), path);
}

void add_mask_audit(Report& report, const std::string& case_name, const std::string& description, const Mask& mask,
                    const std::vector<MaskComparison>& comparisons) {
  MaskAudit audit = without_gil([&] { return audit_mask(mask); });
  audit.description = description;
  audit.comparisons = comparisons;
  report.mask_audits.push_back({case_name, std::move(audit)});
}

}  // namespace

void bind_report(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def_static("from_json", parse_json_report, "text"_a)
      .def_prop_ro("verdict", [](const Report& self) { return verdict_name(overall_verdict(self)); })
      .def("to_json", [](const Report& self) { return render_json(self); })
      .def("to_html_fragment", render_html_fragment)
      .def("to_text", [](const Report& self) { return render_terminal(self); })
      .def("to_details", [](const Report& self) { return render_details(self); })
      .def(
          "add_note", [](Report& self, const std::string& note) { self.notes.push_back(note); }, "note"_a)
      .def(
          "add_named_backend", [](Report& self, const std::string& name) { self.asked.push_back(named_backend(name)); },
          "name"_a)
      .def(
          "add_excused",
          [](Report& self, const std::string& name) { self.asked.push_back({.name = name, .excused = true}); },
          "name"_a)
      .def("add_mask_audit", add_mask_audit, "case_name"_a, "description"_a, "mask"_a, "comparisons"_a)
      .def(
          "leave_open",
          [](Report& self, const std::string& name, const std::string& reason, const std::string& remedy) {
            self.asked.push_back({Asked::Kind::run, name, reason, remedy});
          },
          "name"_a, "reason"_a, "remedy"_a)
      .def("add_finding", [](Report& self, const std::string& question,
                             const std::string& answer) { self.findings.push_back({question, answer}); })
      .def("set_title", [](Report& self, const std::string& title) { self.provenance.title = title; })
      .def("set_seed", [](Report& self, std::uint64_t seed) { self.provenance.seed = seed; })
      .def("render", [](const Report& self, const std::string& format) { return format_named(format).render(self); })
      .def("save_as", [](const Report& self, const std::string& format,
                         const std::filesystem::path& path) { save_report(self, format_named(format), path); })
      .def("save", save, "path"_a);
  module.def("report_formats", [] {
    std::map<std::string, std::string> formats;
    for (const ReportFormat* format : report_formats) formats.emplace(format->name, format->description);
    return formats;
  });
  module.def("require_room_for_report", [](const std::string& format, const std::filesystem::path& path) {
    require_replaceable(path, format_named(format).file);
  });
  module.def("call_while_working", call_while_working, "tick"_a.none());
  nb::class_<ProgressText>(module, "ProgressText")
      .def(nb::new_([](bool draws_bar) {
             return ProgressText(draws_bar ? ProgressText::Style::bar : ProgressText::Style::lines);
           }),
           "draws_bar"_a)
      .def("update", [](ProgressText& self, const std::string& label, Index done, Index total,
                        double seconds) { return self.update({label, done, total}, seconds); })
      .def("finish", &ProgressText::finish);
}

}  // namespace attnparity::python
