#include "reports/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/io/json.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/record/names.hpp"
#include "reports/coverage.hpp"
#include "reports/formats.hpp"
#include "reports/json_fields.hpp"

namespace attnparity {
namespace {

constexpr std::string_view first_format = "attnparity.report/1";
/// The same fields, for a report that only an open item keeps from a pass, or that has a known failure. A reader of the
/// first format goes by the results alone, and would give it another verdict.
constexpr std::string_view open_format = "attnparity.report/2";
constexpr double largest_double = std::numeric_limits<double>::max();

const auto& enumerator_names(Verdict /*tag*/) { return verdict_names; }
const auto& enumerator_names(Mode /*tag*/) { return mode_names; }
const auto& enumerator_names(Asked::Kind /*tag*/) { return asked_names; }
const auto& enumerator_names(Change /*tag*/) { return change_names; }
const auto& enumerator_names(Demand /*tag*/) { return demand_names; }

/// Adds the fields of one struct to a JSON object, in the order they are stated.
class Writer {
 public:
  using Json = nlohmann::ordered_json;

  explicit Writer(Json& object) : object_(object) {}

  void optional(const char* name, const auto& value) { object_[name] = encode(value); }
  void required(const char* name, const auto& value) { optional(name, value); }
  /// Scripts compare these errors with limits, where null could pass for small.
  void required(const char* name, double error) { optional(name, std::isnan(error) ? infinity : error); }

  template <class T>
  void if_known(const char* name, const T& value) {
    if (value != T{}) optional(name, value);
  }

  /// The texts are a list of their own, which is all that release 0.1.0 reads.
  void remarks(const std::vector<Remark>& remarks) {
    Json texts = Json::array();
    Json tags = Json::array();
    for (const auto& [tag, text, figures] : remarks) {
      texts.push_back(text);
      tags.push_back({{"tag", remark_tag_names[static_cast<std::size_t>(tag)]}});
      for (const auto& [name, figure] : figures) tags.back()[name] = encode(figure);
    }
    object_["remarks"] = std::move(texts);
    object_["remark_tags"] = std::move(tags);
  }

 private:
  static Json encode(const TensorId& id) { return id.name(); }
  static Json encode(double value) {
    return std::isnan(value) ? Json() : Json(std::clamp(value, -largest_double, largest_double));
  }

  template <class T>
  static Json encode(const std::optional<T>& value) {
    return value ? encode(*value) : Json();
  }

  template <class T>
  static Json encode(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(enumerator_names(value)[static_cast<std::size_t>(value)]);
    } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (std::ranges::range<T>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(encode(item));
      return list;
    } else {
      Json object = Json::object();
      Writer writer(object);
      json_fields::visit(writer, value);
      return object;
    }
  }

  Json& object_;
};

/// Reads one JSON value, whose place in the document is `path`.
class Reader {
 public:
  Reader(const nlohmann::json& json, std::string path) : json_(json), path_(std::move(path)) {}

  void optional(const char* name, auto& value) const {
    if (json_.contains(name)) required(name, value);
  }

  void if_known(const char* name, auto& value) const { optional(name, value); }

  void required(const char* name, auto& value) const {
    expect(json_.is_object(), "an object");
    if (!json_.contains(name)) throw InputError(fmt::format("{} lacks the field '{}'", path_, name));
    Reader(json_[name], fmt::format("{}.{}", path_, name)).decode(value);
  }

  void remarks(std::vector<Remark>& remarks) const {
    std::vector<std::string> texts;
    optional("remarks", texts);
    optional("remark_tags", remarks);
    expect(remarks.empty() || remarks.size() == texts.size(), "a result with a tag for each remark");
    remarks.resize(texts.size());
    for (std::size_t i = 0; i < texts.size(); ++i) {
      remarks[i].text = texts[i];
      // Release 0.1.0 wrote no tags, and recorded a sample only in these words.
      if (texts[i].starts_with("Only a seeded sample was judged")) remarks[i].tag = RemarkTag::row_sample;
    }
  }

  void decode(Remark& remark) const {
    std::string name;
    required("tag", name);
    const auto* const known = std::ranges::find(remark_tag_names, name);
    if (known != remark_tag_names.end()) remark.tag = static_cast<RemarkTag>(known - remark_tag_names.begin());
    for (const auto& item : json_.items()) {
      if (item.value().is_number()) required(item.key().c_str(), remark.figures[item.key()]);
    }
  }

  void decode(TensorId& id) const {
    std::string name;
    decode(name);
    id = TensorId(name);
  }

  template <class T>
  void decode(T& value) const {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(position_among(enumerator_names(value)));
    } else if constexpr (std::is_integral_v<T>) {
      const bool whole = json_.is_number_unsigned() && std::in_range<T>(json_.get<std::uint64_t>());
      expect(whole, "a whole number from 0 up");
      json_.get_to(value);
    } else {
      expect(json_.is_object(), "an object");
      json_fields::visit(*this, value);
    }
  }

  void decode(bool& value) const {
    expect(json_.is_boolean(), "true or false");
    json_.get_to(value);
  }

  void decode(std::string& value) const {
    expect(json_.is_string(), "a string");
    json_.get_to(value);
  }

  void decode(double& value) const {
    expect(json_.is_number() || json_.is_null(), "a number");
    value = json_.is_null() ? std::numeric_limits<double>::quiet_NaN() : json_.get<double>();
    if (std::abs(value) == largest_double) value = std::copysign(infinity, value);
  }

  template <class T>
  void decode(std::optional<T>& value) const {
    if (!json_.is_null()) decode(value.emplace());
  }

  template <class T>
  void decode(std::vector<T>& items) const {
    expect(json_.is_array(), "a list");
    for (std::size_t i = 0; i < json_.size(); ++i) item(i).decode(items.emplace_back());
  }

  template <class T, std::size_t Size>
  void decode(std::array<T, Size>& items) const {
    expect(json_.is_array() && json_.size() == Size, fmt::format("a list of {}", Size));
    for (std::size_t i = 0; i < Size; ++i) item(i).decode(items[i]);
  }

 private:
  Reader item(std::size_t i) const { return {json_[i], fmt::format("{}[{}]", path_, i)}; }

  void expect(bool holds, std::string_view what) const {
    if (holds) return;
    const std::string got = json_.is_number() ? json_.dump() : fmt::format("a JSON {}", json_.type_name());
    throw InputError(fmt::format("{} must be {}, got {}", path_, what, got));
  }

  std::size_t position_among(const auto& names) const {
    std::string name;
    decode(name);
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return found - names.begin();
    const std::vector<std::string> known(names.begin(), names.end());
    throw InputError(fmt::format("{}: {}", path_, unknown_name_message("value", name, known)));
  }

  const nlohmann::json& json_;
  std::string path_;
};

bool results_alone_pass(const Report& report) {
  const auto any = [&](Verdict verdict) { return std::ranges::count(report.results, verdict, &Result::verdict) > 0; };
  return any(Verdict::pass) && !any(Verdict::inconclusive);
}

bool is_json_report(const FileBytes& content) { return json_format(content.view).starts_with("attnparity.report/"); }

}  // namespace

std::string render_json(const Report& report) {
  Writer::Json document = Writer::Json::object();
  Writer writer(document);
  const Verdict verdict = overall_verdict(report);
  const bool needs_open = (verdict == Verdict::inconclusive && results_alone_pass(report)) ||
                          std::ranges::any_of(report.results, &Result::is_known);
  writer.required("format", std::string(needs_open ? open_format : first_format));
  writer.required("verdict", verdict);
  writer.required("covers", coverage(report));
  writer.required("open", open_items(report));
  if (report.model && report.model->runs) writer.optional("first_difference", report.model->runs->first_difference);
  json_fields::visit(writer, report);
  return document.dump(2, ' ', /*ensure_ascii=*/true, Writer::Json::error_handler_t::replace) + '\n';
}

Report parse_json_report(std::string_view text) {
  // A report has as many values as its run had results, so only its length bounds them.
  const nlohmann::json document = parse_guarded_json(text, {.max_values = text.size()});
  const Reader reader(document, "report");
  std::string format;
  reader.required("format", format);
  if (format != first_format && format != open_format) {
    throw InputError(fmt::format("report.format must be '{}' or '{}', got '{}'", first_format, open_format, format));
  }
  Report report;
  reader.decode(report);
  if (format == open_format && open_items(report).empty() &&
      std::ranges::none_of(report.results, &Result::is_known)) {  // It has lost them, and must not become a pass.
    throw InputError(fmt::format("report.format must be '{}', got '{}' with no open item", first_format, format));
  }
  return report;
}

const ReportFormat json_report{.name = "json",
                               .extension = ".json",
                               .description = "the whole report, as JSON",
                               .render = render_json,
                               .file = {"a JSON report of attnparity", is_json_report}};

}  // namespace attnparity
