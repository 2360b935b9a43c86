#include "reports/html/markup.hpp"

#include <utility>

#include "reports/text.hpp"

namespace attnparity::html {

Markup::Markup(const std::string& text) : source_(markup_text(text)) {}
Markup::Markup(const char* text) : source_(markup_text(text)) {}

Markup Markup::verbatim(std::string source) {
  Markup markup;
  markup.source_ = std::move(source);
  return markup;
}

Markup& Markup::operator+=(const Markup& more) {
  source_ += more.source_;
  return *this;
}

Markup operator+(Markup first, const Markup& second) {
  first += second;
  return first;
}

Markup element(const char* tag, std::initializer_list<Attribute> attributes, const Markup& content) {
  std::string source = std::string("<") + tag;
  for (const auto& [name, value] : attributes) {
    if (!value.empty()) source.append(" ").append(name).append("=\"").append(value.source()).append("\"");
  }
  source.append(">").append(content.source()).append("</").append(tag).append(">");
  return Markup::verbatim(std::move(source));
}

Markup element(const char* tag, const Markup& content) { return element(tag, {}, content); }

Markup styled(const char* tag, const std::string& classes, const Markup& content) {
  return element(tag, {{"class", classes}}, content);
}

Markup line_break() { return Markup::verbatim("\n"); }

}  // namespace attnparity::html
