#include "tools/wiring/report_signatures.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "framework/base/io/json.hpp"

namespace attnparity {
namespace {

constexpr std::size_t not_found = std::string_view::npos;

/// What follows the first `mark`, or nothing.
std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == not_found ? "" : text.substr(at + mark.size());
}

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == not_found; }

bool ends_at_first(std::string_view text, std::string_view mark) {
  return text.find(mark) != not_found && is_blank(after(text, mark));
}

/// `testcase name=""/`, for the text that follows the '<' of `<testcase name="flash"/>`.
std::string tag_without_values(std::string_view text) {
  std::string tag;
  bool quoted = false;
  for (const char letter : text.substr(0, text.find('>'))) {
    if (letter == '"') quoted = !quoted;
    if (letter == '"' || !quoted) tag += letter;
  }
  return tag;
}

/// The first release left no mark in its JUnit files. Other tools give a time, or other attributes or elements.
bool has_only_first_release_tags(std::string_view xml) {
  constexpr auto known = std::to_array<std::string_view>(
      {R"(testsuites name="" tests="" failures="" errors="" skipped="")", "/testsuites",
       R"(testsuite name="" tests="" failures="" errors="" skipped="")", "/testsuite",
       R"(testcase classname="" name="")", R"(testcase classname="" name=""/)", "/testcase",
       R"(failure type="" message="")", "/failure", R"(error type="" message="")", "/error", R"(skipped message=""/)"});
  for (xml = after(xml, "<"); !xml.empty(); xml = after(xml, "<")) {
    if (std::ranges::find(known, tag_without_values(xml)) == known.end()) return false;
  }
  return true;
}

/// Nothing, or one fenced block of shell commands.
bool is_replay_block(std::string_view text) {
  if (is_blank(text)) return true;
  const std::string_view opening = text.substr(0, text.find("sh\n"));
  const bool is_fence = opening.starts_with("\n```") && opening.find_first_not_of('`', 1) == not_found;
  return is_fence && ends_at_first(text.substr(opening.size()), opening);
}

}  // namespace

bool is_json_report(const FileBytes& content) { return json_format(content.view).starts_with("attnparity.report/"); }

bool is_html_report(const FileBytes& content) {
  const std::string_view page = content.view;
  return page.starts_with("<!DOCTYPE html>") && after(page, "<title>").starts_with("attnparity: ") &&
         ends_at_first(page, "</html>");
}

bool is_junit_report(const FileBytes& content) {
  constexpr std::string_view declaration = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
  if (!content.view.starts_with(declaration)) return false;
  const std::string_view xml = content.view.substr(declaration.size());
  const bool is_ours = xml.starts_with("<!-- attnparity report -->\n") ||
                       (xml.starts_with("<testsuites ") && has_only_first_release_tags(xml));
  return is_ours && ends_at_first(xml, "</testsuites>");
}

bool is_markdown_report(const FileBytes& content) {
  const std::string_view text = content.view;
  if (!text.starts_with("## PASS: ") && !text.starts_with("## FAIL: ") && !text.starts_with("## INCONCLUSIVE: ")) {
    return false;
  }
  const std::string_view version_onward = after(after(text, "\n**Run:** "), "\n**attnparity** ");
  return !version_onward.empty() && is_replay_block(after(version_onward, "\n"));
}

}  // namespace attnparity
