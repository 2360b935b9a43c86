#include "scenarios/scenario.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/presets.hpp"
#include "reference/reference.hpp"
#include "tests/support/simple_backend.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tools/wiring/run.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using Overrides = std::vector<std::string>;

std::string error_of(const std::string& text, const Overrides& overrides = {}) {
  try {
    make_problem(parse_scenario(text, overrides, "mine.json"));
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

Mask mask_of(const Overrides& overrides) { return *parse_scenario(R"({"seq_len": 40, "batch": 2})", overrides).mask; }
bool same(const Mask& a, const Mask& b) {
  const Dims dims = a.shape().dims();
  return bit_identical(dense_mask(a).broadcast_to(dims), dense_mask(b).broadcast_to(dims));
}

TEST_CASE("a file may have comments, a byte-order mark and CRLF, and is named after itself") {
  const testing::TemporaryFolder folder;
  write_file_atomically(
      folder / "mine.json",
      "\xEF\xBB\xBF// \"about\r\n{\"heads\": 6, /* two\r\nlines */ \"kv_heads\": 2, \"q_len\": 1e1,\r\n"
      "\"description\": \"a \\\" // b /* c\", \"dtype\": \"float16\", \"value_dim\": 8} // end");
  const Scenario scenario = load_scenario(folder / "mine.json");
  CHECK(scenario.name == "mine");
  CHECK(make_problem(scenario).describe() == "fp16 1x6/2x10/256x64/8");
  CHECK_THROWS_WITH(load_scenario(folder / "none.json"), ContainsSubstring("none.json"));
  CHECK_THROWS_WITH(load_scenario("flex-vs-spda"), ContainsSubstring("did you mean 'flex-vs-sdpa'"));
}

TEST_CASE("overrides beat the file, and reach inside groups") {
  const std::string text = R"({"q_len": 3, "kv_len": 9, "softcap": 5, "inputs": "peaked", "mask": "sliding-window"})";
  const Scenario scenario = parse_scenario(text, {"kv_len=50", "seq_len=20", "inputs.deviation=99", "mask.window=2",
                                                  "softcap=null", "seed=1", "seed=7", "backends=a,b", "atol=0.5"});
  CHECK(std::pair(scenario.shape.q_len, scenario.shape.kv_len) == std::pair<Index, Index>(20, 50));
  CHECK(scenario.inputs == InputSpec{.generator = Generator::peaked, .deviation = 99});
  CHECK(same(*scenario.mask, window_mask(scenario.shape.mask_shape(), 1, 0, Alignment::bottom_right)));
  CHECK_FALSE(scenario.terms.softcap);
  CHECK(scenario.seed == 7);
  CHECK(scenario.backends == Overrides{"a", "b"});
  CHECK(scenario.closeness.atol == 0.5);
  CHECK_FALSE(parse_scenario(text, {"mask=none"}).mask);
  CHECK(load_scenario("dynamic-mask", {"mask.k=3"}).mask->rule().describe() == "top 3 of causal");
  CHECK(load_scenario("flex-vs-sdpa", {"mask.preset=causal", "mask.samples=null"}).mask->rule().describe() == "causal");
}

TEST_CASE("a bad file gets a message with its name, and the key or line") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"", "line 1"},
      {"/* a\nb */ {\n\"heads\": ,}", "line 3"},
      {"{} /* open", "line 1"},
      {"[]", "expected a JSON object"},
      {R"({"format": "attnparity.scenario/2", "new_key": 1})", "format must be 'attnparity.scenario/1'"},
      {R"({"sqe_len": 4})", "did you mean 'seq_len'"},
      {R"({"heads": 4, "heads": 4})", "\"heads\" appears twice"},
      {R"({"heads": "4"})", "heads must be a whole number"},
      {R"({"heads": 2.5})", "heads must be a whole number"},
      {R"({"seq_len": 0})", "seq_len must be a whole number from 1"},
      {R"({"seed": 18446744073709551615})", "seed must be"},
      {R"({"scale": 1e999})", "overflow"},
      {R"({"dtype": "i32"})", "dtype must be bf16, fp16 or fp32"},
      {R"({"heads": 4, "kv_heads": 3})", "kv_heads must divide heads (4), got 3"},
      {R"({"seq_len": 16000000})", "query-key pairs"},
      {R"({"batch": 65536, "heads": 65536, "seq_len": 2, "head_dim": 4096})", "GB of memory"},
      {R"({"backends": []})", "backends must be a list"},
      {R"({"view": "slice"})", "did you mean 'sliced'"},
      {R"({"inputs": 3})", "inputs must be a string or an object"},
      {R"({"inputs": {"generator": "normal", "nats": 3}})", "unknown key 'inputs.nats'"},
      {R"({"inputs": {"generator": "sink", "key": 256}})", "inputs.key must be a whole number from -256 to 255"},
      {R"({"mask": "casual"})", "did you mean 'causal'"},
      {R"({"mask": "q_idx >= "})", "column"},
      {R"({"mask": {"preset": "sliding-window", "widow": 3}})", "did you mean 'mask.window'"},
      {R"({"mask": {"preset": "causal", "expression": "b == 0"}})", "not both"},
      {R"({"mask": {"preset": "padding", "lengths": [1, 2]}})", "mask.lengths"},
      {R"({"mask": {"expression": "t[q_idx] > 0", "tensors": {"t": [[1], [1, 2]]}}})", "mask.tensors.t must be"},
      {R"({"layers": 2, "q_len": 3})", "needs q_len = kv_len"},
      {R"({"layers": 2, "inputs": "peaked"})", "inputs needs layers=1"},
      {R"({"layers": 2, "layout": "bshd"})", "need layers=1"},
  }));
  CHECK_THAT(error_of(text), StartsWith("mine.json: ") && ContainsSubstring(expected));
}

TEST_CASE("a bad override is named instead of the file") {
  const std::string assignment =
      GENERATE("seq_len", "=3", "mask..window=1", "seq_len=many", "seq_len=\xFF", "sqe_len=3", "heads.x=1",
               "mask={\"preset\"", "mask.widow=3", "mask=q_idx >", "inputs=peeked", "seq_len=99999999999999999999");
  CHECK_THAT(error_of(R"({"heads": 2, "mask": "causal"})", {assignment}), StartsWith("--set " + assignment + ": "));
  CHECK_THAT(error_of("{}", {"dtype=fp16", "inputs.v_offset=1e5"}), ContainsSubstring("fp16 cannot hold"));
}

TEST_CASE("every preset can be named, at any length") {
  const Index tokens = GENERATE(1, 2, 131);
  for (const PresetInfo& preset : mask_presets()) {
    CAPTURE(preset.name, tokens);
    const MaskAudit audit = audit_mask(mask_of({"mask=" + preset.name, "seq_len=" + std::to_string(tokens)}));
    CHECK(audit.agrees());
    CHECK(audit.empty_rows == 0);
  }
}

TEST_CASE("presets and expressions describe the same masks") {
  const auto [preset, expression] = GENERATE(table<std::string, std::string>({
      {"causal", "q_idx >= kv_idx"},
      {"causal", "causal_top_left"},
      {R"({"preset": "sliding-window", "window": 5, "after": 2})", "(q_idx - kv_idx < 5) & (kv_idx - q_idx <= 2)"},
      {R"({"preset": "prefix-lm", "prefix_len": 7})", "(kv_idx < 7) | (q_idx >= kv_idx)"},
      {R"({"preset": "padding", "side": "left", "lengths": [3, 40]})",
       R"({"expression": "kv_idx >= first[b]", "tensors": {"first": [37, 0]}})"},
      {"mixed-modality",
       "(sample_id[b, q_idx] == sample_id[b, kv_idx]) & ((q_idx >= kv_idx) | ((modality[b, q_idx] == 1) & "
       "(modality[b, kv_idx] == 1)))"},
  }));
  CHECK(same(mask_of({"mask=" + preset}), mask_of({"mask=" + expression})));
  CHECK(same(mask_of({"batch=1", "mask=documents", "mask.causal=false"}),
             mask_of({"batch=1", "mask=document_id[q_idx] == document_id[kv_idx]"})));
}

TEST_CASE("the mixed-modality mask has several samples, each with an image") {
  const Mask mask = *load_scenario("flex-vs-sdpa", {"seq_len=2102"}).mask;
  Index sample_starts = 0;
  Index image_starts = 0;
  for (Index i = 1; i + 1 < 2102; ++i) {
    sample_starts += mask.visible(0, 0, i, i - 1) ? 0 : 1;
    image_starts += mask.visible(0, 0, i, i + 1) && !mask.visible(0, 0, i - 1, i) ? 1 : 0;
  }
  CHECK(sample_starts == 2);
  CHECK(image_starts == 3);
}

TEST_CASE("every built-in runs, and the reference passes it") {
  const auto reference = make_reference_backend();
  REQUIRE(builtin_scenarios().size() > 1);
  for (const ScenarioInfo& info : builtin_scenarios()) {
    CAPTURE(info.name);
    CHECK_FALSE(info.description.empty());
    const Scenario scenario = load_scenario(info.name, {"heads=2", "kv_heads=1", "seq_len=33"});
    const Report report = run_scenario(scenario, {reference.get()}, make_oracle);
    CHECK(overall_verdict(report) == Verdict::pass);
    CHECK(report.results.back().layer == scenario.layers - 1);
    CHECK(report.mask_audits.size() == (scenario.mask ? 1 : 0));
    CHECK(report.amplifications.size() == (scenario.layers > 1 ? 1 : 0));
  }
}

TEST_CASE("a single call runs each backend once, and compares them at the user's tolerance") {
  testing::SimpleBackend honest("honest");
  testing::SimpleBackend wrong("wrong");
  wrong.scale_factor = 1.05;
  const Scenario scenario = load_scenario("causal", {"seq_len=20", "heads=2", "atol=10", "seed=4"});
  std::vector<Index> steps;
  const RunOptions options{.progress = [&](std::string_view, Index done, Index) { steps.push_back(done); }};
  const Report report = run_scenario(scenario, {&honest, &wrong}, make_oracle, options);
  CHECK(honest.calls.size() == 1);
  CHECK(steps == std::vector<Index>{0, 1, 2});
  CHECK(report.provenance.title == "causal: bf16, batch 1, 2 heads, 20 queries, 20 keys, head dim 64");
  CHECK(report.provenance.seed == 4);
  CHECK(overall_verdict(report) == Verdict::fail);
  CHECK(report.pairs.at(0).mismatch.mismatches == 0);
  CHECK(report.pairs.at(0).mismatch.max_abs > 0);
  CHECK_THAT(report.findings.at(0).answer, StartsWith("No: wrong"));
  CHECK_THROWS_AS(run_scenario(scenario, {&honest, &honest}, make_oracle), InputError);
  CHECK_THROWS_AS(run_scenario(scenario, {}, make_oracle), InputError);
}

}  // namespace
}  // namespace attnparity
