#pragma once

#include <initializer_list>
#include <string>

namespace attnparity::html {

/// A piece of HTML or SVG. A string becomes one only by being escaped, so users' text stays text.
class Markup {
 public:
  Markup() = default;
  Markup(const std::string& text);
  Markup(const char* text);
  /// The one way round escaping, for the product's own literals.
  static Markup verbatim(std::string source);

  Markup& operator+=(const Markup& more);
  bool empty() const { return source_.empty(); }
  const std::string& source() const { return source_; }

 private:
  std::string source_;
};

Markup operator+(Markup first, const Markup& second);

struct Attribute {
  const char* name;
  Markup value;  ///< Text. An attribute without any is left out.
};

Markup element(const char* tag, std::initializer_list<Attribute> attributes, const Markup& content);
Markup element(const char* tag, const Markup& content);
Markup styled(const char* tag, const std::string& classes, const Markup& content);

/// Between the lines of a text that shows on hover.
Markup line_break();

}  // namespace attnparity::html
