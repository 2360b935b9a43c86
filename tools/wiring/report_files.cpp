#include "tools/wiring/report_files.hpp"

#include <array>

#include "reports/html.hpp"
#include "reports/json.hpp"
#include "reports/junit.hpp"
#include "reports/markdown.hpp"
#include "tools/wiring/report_signatures.hpp"

namespace attnparity {

std::span<const ReportFormat> report_formats() {
  static constexpr auto formats = std::to_array<ReportFormat>(
      {{"json", "the whole report, as JSON", render_json, {"a JSON report of attnparity", is_json_report}},
       {"html", "one page with charts, as HTML", render_html, {"an HTML report of attnparity", is_html_report}},
       {"junit",
        "a test for each result, as JUnit XML",
        render_junit,
        {"a JUnit report of attnparity", is_junit_report}},
       {"markdown",
        "a summary, as Markdown",
        render_markdown,
        {"a Markdown report of attnparity", is_markdown_report}}});
  return formats;
}

void save_report(const Report& report, const ReportFormat& format, const std::filesystem::path& path) {
  const std::string text = format.render(report);
  require_replaceable(path, format.file);
  write_file_atomically(path, text);
}

}  // namespace attnparity
