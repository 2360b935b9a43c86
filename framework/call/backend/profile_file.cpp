// load_profile, and the format of a user's profile:
//   {"format": "attnparity.profile/1", "base": "fused", "low_precision_partials": true}

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/io/json.hpp"
#include "framework/call/backend/profile.hpp"

namespace attnparity::inline call {
namespace {

using Json = nlohmann::json;

constexpr const char* profile_format = "attnparity.profile/1";
constexpr int max_count = 1 << 20;

/// One key of the file, read as the type that its field has.
struct Field {
  const std::string& key;
  const Json& value;

  void require(bool holds, std::string_view rule) const {
    if (!holds) throw InputError(fmt::format("{} must be {}, got {}", key, rule, json_excerpt(value)));
  }

  std::string text() const {
    require(value.is_string(), "a string");
    return value.get<std::string>();
  }

  bool flag() const {
    require(value.is_boolean(), "true or false");
    return value.get<bool>();
  }

  int count(int least) const {
    require(value.is_number_integer() && value.get<double>() >= least && value.get<double>() <= max_count,
            fmt::format("a whole number from {} to {}", least, max_count));
    return value.get<int>();
  }

  /// Its place among `names`.
  std::ptrdiff_t choice(const std::vector<std::string>& names) const {
    const auto found = std::ranges::find(names, text());
    if (found == names.end()) throw InputError(unknown_name_message("value of " + key, text(), names));
    return found - names.begin();
  }

  double fraction() const {
    require(value.is_number() && value.get<double>() >= 0 && value.get<double>() < 1, "at least 0 and below 1");
    return value.get<double>();
  }
};

void apply(const Field& field, Profile& profile) {
  const std::string& key = field.key;
  const auto turn = [&](Site site, bool on) { profile.set(site, on ? 1 : 0); };
  if (key == "name") {
    profile.name = field.text();
    field.require(!profile.name.empty() && !is_builtin_profile(profile.name), "neither empty nor a built-in profile's");
  } else if (key == "scores") {
    const auto scores = field.choice({"fp32", "prescaled", "input_type"});
    turn(Site::rounded_query, scores > 0);
    for (const Site site : {Site::rounded_scores, Site::rounded_sinks}) turn(site, scores == 2);
  } else if (key == "weights") {
    const auto weights = field.choice({"fp32", "input_type", "normalised_input_type"});
    turn(Site::rounded_weights, weights == 1);
    for (const Site site : {Site::normalised_weights, Site::rounded_dp}) turn(site, weights == 2);
  } else if (key == "keys_per_step") {
    profile.keys_per_step = field.count(1);
    profile.set(Site::truncated_sums, profile.keys_per_step);
  } else if (key == "gradient_block_queries") {
    profile.set(Site::rounded_dkv_sums, field.count(0));
  } else if (key == "gradient_block_keys") {
    profile.set(Site::rounded_dq_sums, field.count(0));
  } else if (key == "exp_error") {
    profile.exp_error = field.fraction();
    turn(Site::approximate_exp, true);
  } else if (key == "tanh_error") {
    profile.tanh_error = profile.measured_tanh_error = field.fraction();
    turn(Site::approximate_tanh, true);
  } else if (key == "low_precision_partials") {
    turn(Site::rounded_partials, field.flag());
  } else if (key == "tf32") {
    turn(Site::tf32, field.flag());
  } else if (key != "format" && key != "base") {
    throw InputError(
        unknown_name_message("key", key,
                             {"format", "base", "name", "scores", "weights", "keys_per_step", "exp_error", "tanh_error",
                              "low_precision_partials", "tf32", "gradient_block_queries", "gradient_block_keys"}));
  }
}

std::string required_text(const Json& file, const std::string& key, std::string_view meaning) {
  if (!file.contains(key)) throw InputError(fmt::format("a profile needs the key \"{}\": {}", key, meaning));
  return Field{key, file[key]}.text();
}

Profile parse_profile(const Json& file, const std::string& default_name) {
  if (!file.is_object()) throw InputError(fmt::format("a profile must be a JSON object, got {}", json_excerpt(file)));
  if (const std::string format = required_text(file, "format", profile_format); format != profile_format) {
    throw InputError(fmt::format("format must be '{}', got '{}'", profile_format, format));
  }
  Profile profile = named_profile(required_text(file, "base", "the built-in profile that it changes"));
  profile.name = default_name;
  for (const auto& item : file.items()) apply({item.key(), item.value()}, profile);
  return profile;
}

}  // namespace

Profile load_profile(const std::string& name_or_path) {
  std::error_code ignored;
  // A path may hold a + of its own, so sites are split off only where the whole is no file.
  const std::size_t plus = name_or_path.rfind('+');
  if (plus != std::string::npos && name_or_path.find_first_of("./", plus) == std::string::npos &&
      !std::filesystem::is_regular_file(name_or_path, ignored) && name_or_path.find_first_of("./") < plus) {
    return with_named_sites(load_profile(name_or_path.substr(0, plus)), name_or_path.substr(plus));
  }
  const bool is_path = name_or_path.find_first_of("./") != std::string::npos ||
                       (!is_builtin_profile(name_or_path) && std::filesystem::is_regular_file(name_or_path, ignored));
  if (!is_path) return named_profile(name_or_path);
  const std::string text = read_text_file(name_or_path);
  try {
    return parse_profile(parse_guarded_json(text, {.comments = true}),
                         std::filesystem::path(name_or_path).filename().string());
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", name_or_path, error.what()));
  }
}

}  // namespace attnparity::inline call
