#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/call/backend/profile.hpp"
#include "tests/support/temporary_folder.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;

Profile load(const std::string& text) {
  const testing::TemporaryFolder folder;
  write_file_atomically(folder / "mine.json", text);
  return load_profile(folder / "mine.json");
}

std::string based_on_eager(const std::string& fields) {
  return R"({"format": "attnparity.profile/1", "base": "eager")" + fields + "}";
}

TEST_CASE("a profile is a built-in's name or a path") {
  CHECK(load_profile("exact") == named_profile("exact"));
  CHECK_THROWS_WITH(load_profile("fussed"), ContainsSubstring("did you mean 'fused'"));
  CHECK_THROWS_WITH(load_profile("absent.json"), ContainsSubstring("cannot read absent.json"));
}

TEST_CASE("a profile file changes the fields it names, and keeps its base's others") {
  Profile unchanged = named_profile("eager");
  unchanged.name = "mine.json";
  CHECK(load(based_on_eager("")) == unchanged);
  CHECK(load("// A comment.\r\n" + based_on_eager("")) == unchanged);

  const Profile changed = load(based_on_eager(R"(,
      "name": "split", "scores": "prescaled", "weights": "input_type", "keys_per_step": 8,
      "exp_error": 0.001, "tanh_error": 0.002, "low_precision_partials": true, "tf32": true,
      "gradient_block_queries": 32, "gradient_block_keys": 512)"));
  Profile expected = named_profile(
      "exact+rounded-query+rounded-weights+approximate-exp+approximate-tanh"
      "+rounded-dropout+rounded-cache+rounded-partials+tf32+rounded-dkv-sums+rounded-dq-sums-512+truncated-sums-8");
  expected.name = "split";
  expected.keys_per_step = 8;
  expected.exp_error = 0.001;
  expected.tanh_error = expected.measured_tanh_error = 0.002;
  CHECK(changed == expected);
}

TEST_CASE("sites add to a profile by name, and a running sum's may give its step") {
  const Profile profile = load_profile("fused+rounded-scores+rounded-accumulator-64");
  CHECK(profile.name == "fused+rounded-scores+rounded-accumulator-64");
  CHECK(profile.has(Site::rounded_scores));
  CHECK(profile.has(Site::rounded_weights));
  CHECK(profile.step(Site::rounded_accumulator) == 64);
  CHECK(is_named(profile));
  CHECK(load_profile("torch-cpu+rounded-dq-sums-1024").step(Site::rounded_dq_sums) == 512);
  for (const SiteInfo& info : site_infos()) CHECK(load_profile("exact+" + std::string(info.name)).has(info.site));

  CHECK_THROWS_WITH(load_profile("fused+rounded-score"), ContainsSubstring("did you mean 'rounded-scores'"));
  CHECK_THROWS_WITH(load_profile("rounded-scores"), ContainsSubstring("as in 'fused+rounded-scores'"));
  for (const char* bad :
       {"fused+", "fused++tf32", "fused+rounded-accumulator-0", "fused+rounded-accumulator-", "fused+tf32-2"})
    CHECK_THROWS_AS(load_profile(bad), InputError);
}

TEST_CASE("a bad profile file is refused with its name and the cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{\n\"format\" 1}", "line 2"},
      {"[]", "must be a JSON object"},
      {R"({"base": "fused"})", R"(needs the key "format")"},
      {R"({"format": "attnparity.profile/2", "base": "fused"})", "got 'attnparity.profile/2'"},
      {R"({"format": "attnparity.profile/1"})", R"(needs the key "base")"},
      {R"({"format": "attnparity.profile/1", "base": "eagre"})", "did you mean 'eager'"},
      {based_on_eager(R"(, "exp_eror": 0)"), "did you mean 'exp_error'"},
      {based_on_eager(R"(, "tf32": true, "tf32": false)"), "appears twice"},
      {based_on_eager(R"(, "tf32": 1)"), "tf32 must be true or false, got 1"},
      {based_on_eager(R"(, "scores": "bf16")"), "value of scores 'bf16'"},
      {based_on_eager(R"(, "keys_per_step": 0)"), "keys_per_step must be"},
      {based_on_eager(R"(, "keys_per_step": 1.5)"), "keys_per_step must be"},
      {based_on_eager(R"(, "keys_per_step": 4294967297)"), "keys_per_step must be"},
      {based_on_eager(R"(, "gradient_block_keys": -1)"), "gradient_block_keys must be a whole number from 0"},
      {based_on_eager(R"(, "exp_error": -1e-4)"), "exp_error must be"},
      {based_on_eager(R"(, "exp_error": 1e999)"), "overflow"},
      {based_on_eager(R"(, "name": "fused")"), "name must be"}};
  for (const auto& [text, cause] : cases) {
    INFO(text);
    CHECK_THROWS_AS(load(text), InputError);
    CHECK_THROWS_WITH(load(text), ContainsSubstring("mine.json: ") && ContainsSubstring(cause));
  }
}

}  // namespace
}  // namespace attnparity
