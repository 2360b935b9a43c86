#include "framework/runs/gate/gate.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <thread>

#include "framework/base/core/file.hpp"
#include "framework/record/merge.hpp"
#include "framework/runs/gate/measurement.hpp"
#include "reference/reference.hpp"
#include "reports/json.hpp"
#include "tests/support/simple_backend.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::SimpleBackend;

/// Cases "0", "1" and so on, each a batch of two whose masks differ.
Suite small_suite(int cases) {
  const Shape shape{2, 1, 1, 4, 9, 8, 8};
  const Mask mask = Mask::from_callable(shape.mask_shape(), [](Index b, Index, Index, Index key) { return key > b; });
  Suite suite{"small", {}};
  for (int seed = 0; seed < cases; ++seed) {
    const std::string name = std::to_string(seed);
    suite.cases.push_back({name, name, [=] { return testing::normal_problem(DType::bf16, shape, seed, mask); }});
  }
  return suite;
}

Report gate(Backend& backend, const Suite& suite, GateOptions options = {}) {
  options.replay = "all";
  options.replay_cases = [](const auto& names, const std::string& who) { return who + " on " + names.front(); };
  return run_gate(suite, {&backend}, make_oracle, options);
}

Standard baseline_of(const Report& report) {
  Standard standard;
  add_measurements(standard.baseline, report.gate->measurements);
  return standard;
}

/// Rounds one element of the last batch entry the other way, which is harmless.
void round_otherwise(const Outputs& outputs, const Problem& problem) {
  const Index b = problem.shape().batch - 1;
  const double got = outputs.out.at({b, 0, 0, 0});
  const double exact = plain_attention(problem).out.at({b, 0, 0, 0});
  outputs.out.set({b, 0, 0, 0}, got + std::copysign(ulp(exact, float_format(DType::bf16)), exact - got));
}

TEST_CASE("other bits in a second call or alone are reported, and fail nothing") {
  const auto with_other_bits_in = [](Index odd_call) {
    SimpleBackend backend("kernel");
    backend.tamper = [&](Index call, Outputs& outputs) {
      if (call == odd_call) round_otherwise(outputs, backend.calls.back());
    };
    const Report report = gate(backend, small_suite(1));
    CHECK(overall_verdict(report) == Verdict::pass);
    return std::pair{report.gate->consistency.at(0).repeatable, report.gate->consistency.at(0).batch_invariant};
  };
  using Found = std::pair<std::optional<bool>, std::optional<bool>>;
  CHECK(with_other_bits_in(-1) == Found{true, true});
  CHECK(with_other_bits_in(1) == Found{false, std::nullopt});
  CHECK(with_other_bits_in(2) == Found{true, false});
}

TEST_CASE("a wrong result or a crash in a later call fails the case, and the gate goes on") {
  SimpleBackend backend("kernel");
  backend.tamper = [](Index call, Outputs& outputs) {
    if (call == 1) outputs.out.set({0, 0, 0, 0}, 100);
    if (call == 4) throw BackendCrash("died");
  };
  const std::vector<Result> results = gate(backend, small_suite(3)).results;
  REQUIRE(results.size() == 3);
  CHECK(results[0].verdict == Verdict::fail);
  CHECK_THAT(results[0].remarks.at(0).text, ContainsSubstring("second call"));
  CHECK(results[1].verdict == Verdict::crashed);
  CHECK(results[1].replay == "kernel on 1");
  CHECK(results[2].verdict == Verdict::pass);
}

TEST_CASE("unsupported cases fail only where they are required") {
  SimpleBackend backend("kernel");
  Suite suite = small_suite(2);
  const Standard baseline = baseline_of(gate(backend, suite));
  suite.cases[1].unsupported = "dropout";
  CHECK(overall_verdict(gate(backend, suite)) == Verdict::pass);
  CHECK(overall_verdict(gate(backend, suite, {.case_patterns = {"1"}})) == Verdict::inconclusive);
  for (const GateOptions& options : {GateOptions{.require_all = true}, GateOptions{.standard = baseline}}) {
    const Report report = gate(backend, suite, options);
    CHECK(overall_verdict(report) == Verdict::fail);
    REQUIRE(report.gate->objections.size() == 1);
    CHECK_THAT(report.gate->objections[0].reason, ContainsSubstring("unsupported: dropout"));
    CHECK(report.gate->objections[0].replay == "kernel on 1");
  }
}

TEST_CASE("a baseline notices a case or a tensor that is gone, and a case that was changed") {
  SimpleBackend backend("kernel");
  backend.tamper = [&](Index, Outputs& outputs) { outputs.lse = plain_attention(backend.calls.back()).lse; };
  const Standard baseline = baseline_of(gate(backend, small_suite(2)));
  const auto changes = [&](const Suite& suite, const std::vector<std::string>& patterns = {}) {
    const Report report = gate(backend, suite, {.case_patterns = patterns, .standard = baseline});
    std::vector<Change> found;
    for (const BaselineComparison& comparison : report.gate->comparisons) found.push_back(comparison.change);
    CHECK((overall_verdict(report) == Verdict::fail) == (std::ranges::count(found, Change::lost) > 0));
    return found;
  };
  constexpr Change same = Change::bit_identical;
  CHECK(changes(small_suite(3)) == std::vector{same, same, same, same, Change::added, Change::added});
  CHECK(changes(small_suite(2), {"1"}) == std::vector{same, same});
  CHECK(changes(small_suite(1)) == std::vector{same, same, Change::lost, Change::lost});
  Suite edited = small_suite(2);
  edited.cases[0].definition = "another";
  CHECK(changes(edited) == std::vector{Change::lost, Change::lost, same, same});
  backend.tamper = [](Index, Outputs&) {};
  CHECK(changes(small_suite(2)) == std::vector{same, Change::lost, same, Change::lost});
}

TEST_CASE("copies of a row are no further samples of the error") {
  Result result;
  result.stats = {.elements = 6400, .max_abs = 4, .mean_abs = 1, .ulp = {}, .row_ulp = {}, .worst = {}};
  const Tensor distinct = testing::normal_tensor(DType::fp32, {100, 64}, 1);
  CHECK(measure(result, distinct, "").standard_error == 2.0 / 80);
  CHECK(measure(result, distinct.sliced(0, 0, 1).broadcast_to({100, 64}), "").standard_error == 2.0 / 8);
  CHECK(measure(result, Tensor::full(DType::fp32, {100, 64}, 1), "").standard_error == 2);
  CHECK(stable_hash("a") == "af63dc4c8601ec8c");  // FNV-1a's published value: baselines depend on it.
}

TEST_CASE("shards that update one baseline at once write the file of a whole run, and a failure writes nothing") {
  const testing::TemporaryFolder folder;
  SimpleBackend backend("kernel \"1\"");
  const Suite suite = small_suite(8);
  REQUIRE(update_baseline(folder / "whole", gate(backend, suite)));
  std::vector<Report> shards;
  for (Index i = 1; i <= 4; ++i) shards.push_back(gate(backend, suite, {.shard = {i, 4}}));
  std::vector<std::jthread> updates;
  updates.reserve(shards.size());
  for (const Report& shard : shards) updates.emplace_back([&] { update_baseline(folder / "parts", shard); });
  updates.clear();
  CHECK(read_text_file(folder / "parts") == read_text_file(folder / "whole"));
  CHECK(load_baseline(folder / "whole").size() == 8);

  backend.tamper = [](Index call, Outputs&) {
    if (call % 5 == 0) throw BackendCrash("died");
  };
  const Report failed = gate(backend, small_suite(9));
  REQUIRE_FALSE(failed.gate->measurements.empty());
  CHECK_FALSE(update_baseline(folder / "whole", failed));
  CHECK(read_text_file(folder / "parts") == read_text_file(folder / "whole"));
}

TEST_CASE("a malformed baseline is refused, with the place") {
  const testing::TemporaryFolder folder;
  const std::string entry =
      R"({"case": "a", "backend": "b", "tensor": "out", "hash": "", "case_hash": "", "spread": 0,)";
  const std::string start = R"({"format": "attnparity.baseline/1", "entries": [)" + entry;
  const std::string repeated = start + R"("error": 1},)" + entry + R"("error": 2}]})";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"[]", "lacks the field 'format'"},
           {R"({"format": "attnparity.baseline/3"})", "format must be"},
           {start + R"("error": -1}]})", "entries[0]: error must be a number from 0 up"},
           {repeated, "entries[1]: an earlier entry"}}) {
    write_file_atomically(folder / "baseline", text);
    CHECK_THROWS_WITH(load_baseline(folder / "baseline"), ContainsSubstring(message));
  }
}

TEST_CASE("shards merge into the whole run's report, and only a full set of one run does") {
  SimpleBackend backend("kernel");
  const Standard baseline = baseline_of(gate(backend, small_suite(8)));
  const auto shard = [&](Index index, Index count, int cases = 6) {
    const Report report = gate(backend, small_suite(cases), {.shard = {index, count}, .standard = baseline});
    return NamedReport{"part", parse_json_report(render_json(report))};
  };
  const std::string whole = render_json(shard(1, 1).report);
  CHECK(render_json(merge_reports({shard(3, 4), shard(1, 4), shard(4, 4), shard(2, 4)})) == whole);
  std::vector<NamedReport> more_than_cases;
  for (Index i = 1; i <= 7; ++i) more_than_cases.push_back(shard(i, 7));
  CHECK(render_json(merge_reports(more_than_cases)) == whole);

  CHECK_THROWS_WITH(merge_reports({shard(1, 3), shard(3, 3)}), "shard 2 of 3 is missing");
  CHECK_THROWS_WITH(merge_reports({shard(1, 2), shard(2, 2), shard(1, 2)}), ContainsSubstring("1 of 2 is repeated"));
  CHECK_THROWS_WITH(merge_reports({shard(1, 2), shard(2, 3)}), ContainsSubstring("another number of shards"));
  CHECK_THROWS_WITH(merge_reports({shard(1, 2), shard(2, 2, 5)}), ContainsSubstring("cases, backends or options"));
  CHECK_THROWS_WITH(merge_reports({{"other", {}}, shard(1, 1)}), ContainsSubstring("not a report of the gate"));
}

}  // namespace
}  // namespace attnparity
