#include "framework/report/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "framework/core/error.hpp"
#include "reports/html.hpp"
#include "reports/json.hpp"
#include "reports/terminal.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"
#include "tools/wiring/lineup.hpp"
#include "tools/wiring/report_files.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// A format's extension is its name, unless custom has given it another.
std::string extension_of(const ReportFormat& format) {
  const std::string name = format.name;
  return name == "junit" ? ".xml" : name == "markdown" ? ".md" : "." + name;
}

void save(const Report& report, const nb::bytes& encoded_path) {
  const std::string path(encoded_path.c_str(), encoded_path.size());
  std::vector<std::string> known;
  for (const ReportFormat& format : report_formats()) {
    if (path.ends_with(known.emplace_back(extension_of(format)))) return save_report(report, format, path);
  }
  throw InputError(fmt::format("path must end in {}, got '{}'", fmt::join(known, " or "), path));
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
      .def("to_json", [](const Report& self) { return render_json(self); })
      .def("to_html", render_html)
      .def("to_text", [](const Report& self) { return render_terminal(self); })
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
      .def("save", save, "path"_a);
}

}  // namespace attnparity::python
