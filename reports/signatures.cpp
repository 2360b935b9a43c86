#include "reports/signatures.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace attnparity {
namespace {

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

}  // namespace

std::string_view text_after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string_view::npos ? "" : text.substr(at + mark.size());
}

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string_view::npos; }

bool ends_at_first(std::string_view text, std::string_view mark) {
  return text.find(mark) != std::string_view::npos && is_blank(text_after(text, mark));
}

bool is_first_release_junit(std::string_view xml) {
  constexpr auto known = std::to_array<std::string_view>(
      {R"(testsuites name="" tests="" failures="" errors="" skipped="")", "/testsuites",
       R"(testsuite name="" tests="" failures="" errors="" skipped="")", "/testsuite",
       R"(testcase classname="" name="")", R"(testcase classname="" name=""/)", "/testcase",
       R"(failure type="" message="")", "/failure", R"(error type="" message="")", "/error", R"(skipped message=""/)"});
  if (!xml.starts_with("<testsuites ")) return false;
  for (xml = text_after(xml, "<"); !xml.empty(); xml = text_after(xml, "<")) {
    if (std::ranges::find(known, tag_without_values(xml)) == known.end()) return false;
  }
  return true;
}

}  // namespace attnparity
