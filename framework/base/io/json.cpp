#include "framework/base/io/json.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "framework/base/core/error.hpp"

namespace attnparity::inline base {
namespace {

using Json = nlohmann::json;

constexpr std::size_t max_json_depth = 16;

std::string shortened(const std::string& text, std::size_t most) {
  return text.size() <= most ? text : text.substr(0, most) + "...";
}

/// A dry run of the parser, which keeps only the keys of the objects that are open, and the document's format.
class Guard final : public nlohmann::json_sax<Json> {
 public:
  explicit Guard(std::size_t max_values) : max_values_(max_values) {}

  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool start_object(std::size_t) override { return open(); }
  bool start_array(std::size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  const std::string& format() const { return format_; }

  bool string(string_t& text) override {
    if (at_format_) format_ = text;
    return count();
  }

  bool key(string_t& name) override {
    at_format_ = keys_by_level_.size() == 1 && name == "format";
    if (keys_by_level_.back().insert(name).second) return true;
    throw InputError(fmt::format("the key {} appears twice", json_excerpt(name)));
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    // "[json.exception.ID] CAUSE; last read: 'RAW BYTES'": only the cause is fit to show.
    const std::string what = error.what();
    const std::size_t begin = what.find("] ") + 2;
    throw InputError("bad JSON: " + shortened(what.substr(begin, what.find("; last read") - begin), 200));
  }

 private:
  bool count() {
    at_format_ = false;
    if (++values_ > max_values_) throw InputError(fmt::format("the JSON holds more than {} values", max_values_));
    return true;
  }

  bool open() {
    keys_by_level_.emplace_back();
    if (keys_by_level_.size() > max_json_depth) {
      throw InputError(fmt::format("the JSON is nested more than {} levels deep", max_json_depth));
    }
    return count();
  }

  bool close() {
    keys_by_level_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_by_level_;
  std::size_t max_values_;
  std::size_t values_ = 0;
  bool at_format_ = false;
  std::string format_;
};

}  // namespace

Json parse_guarded_json(std::string_view text, const JsonRules& rules) {
  Guard guard(rules.max_values);
  Json::sax_parse(text, &guard, Json::input_format_t::json, /*strict=*/true, rules.comments);
  return Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/true, rules.comments);
}

std::string json_format(std::string_view text) {
  Guard guard(text.size());
  try {
    Json::sax_parse(text, &guard);
  } catch (const InputError&) {
    return "";
  }
  return guard.format();
}

std::string json_excerpt(const Json& value) {
  return shortened(value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true), 60);
}

}  // namespace attnparity::inline base
