#include "framework/runs/stack/stack.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <complex>
#include <map>

#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/judge/noise.hpp"
#include "framework/runs/check/findings.hpp"
#include "framework/runs/stack/decoder.hpp"
#include "framework/runs/stack/series.hpp"
#include "reference/reference.hpp"
#include "tests/support/simple_backend.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using testing::normal_problem;
using testing::SimpleBackend;

constexpr Index layers = 5;
const Shape small{.batch = 1, .q_heads = 4, .kv_heads = 2, .q_len = 24, .kv_len = 24, .head_dim = 16, .value_dim = 16};

Problem causal_pattern(DType dtype = DType::bf16, const Shape& shape = small, const ScoreTerms& terms = {}) {
  return normal_problem(dtype, shape, 0, causal_mask(shape.mask_shape(), Alignment::top_left), terms);
}

Report stack_report(const std::vector<Backend*>& backends, const Problem& pattern = causal_pattern(),
                    std::uint64_t seed = 1, bool aligned = false) {
  Report report;
  FindingContext context{.aligned = aligned};
  for (const Backend* backend : backends) context.profiles[backend->name()] = backend->profile();
  context.noise_mismatch_fractions =
      run_stack({pattern, layers, Random(seed)}, {"case", backends}, make_oracle, report);
  report.findings = answer_questions(report, context);
  return report;
}

const Curve& curve(const Report& report, std::size_t index) { return report.amplifications.at(0).curves.at(index); }

std::string answer(const Report& report, std::string_view topic) {
  for (const Finding& finding : report.findings) {
    if (finding.question.find(topic) != std::string::npos) return finding.answer;
  }
  return "";
}

Index count(const Report& report, Verdict verdict) {
  return std::ranges::count(report.results, verdict, &Result::verdict);
}

void put_nan(Outputs& outputs) { outputs.out.set({0, 1, 2, 3}, std::nan("")); }

TEST_CASE("a trial turns every outcome into a labelled result") {
  const auto oracle = make_oracle(causal_pattern());
  SimpleBackend backend("mine");
  const auto outcome = [&] { return run_trial(backend, *oracle, {"case", 3}).results.at(0); };

  const Result honest = outcome();
  CHECK(honest.verdict == Verdict::pass);
  CHECK(std::tie(honest.case_name, honest.backend, honest.device, honest.profile, honest.layer, honest.problem) ==
        std::tuple("case", "mine", "cpu", "fused", 3, "bf16 1x4/2x24x16"));

  backend.tamper = [](Index, Outputs&) { throw Unsupported("not today"); };
  CHECK(outcome().verdict == Verdict::unsupported);
  backend.tamper = [](Index, Outputs&) { throw BackendCrash("signal 11"); };
  CHECK(outcome().verdict == Verdict::crashed);
  CHECK(outcome().reason == "signal 11");
  backend.tamper = [](Index, Outputs& outputs) { outputs.out = outputs.out.sliced(2, 0, 5); };
  CHECK(outcome().verdict == Verdict::fail);
  CHECK_THAT(outcome().reason, ContainsSubstring("[1, 4, 24, 16]") && ContainsSubstring("[1, 4, 5, 16]"));
  backend.tamper = [](Index, Outputs& outputs) { outputs.lse = Tensor::zeros(DType::i32, small.lse_dims()); };
  CHECK_THAT(outcome().reason, StartsWith("lse must be floating point"));

  backend.calls.clear();
  backend.refusal = "too wide";
  CHECK(outcome().verdict == Verdict::unsupported);
  CHECK(backend.calls.empty());
}

TEST_CASE("the series agree with libm") {
  for (const double x : {-600.0, -7.3, -1e-9, 0.0, 0.69, 1.0, 33.3}) {
    CHECK(std::abs(portable_exp(x) / std::exp(x) - 1) < (1 + std::abs(x)) * 4e-16);
  }
  CHECK(std::abs(exp_series(std::complex(0.0, 1.0)) - std::polar(1.0, 1.0)) < 4e-16);
}

TEST_CASE("the decoder gives unit-variance inputs whose scores depend on distance alone") {
  Decoder decoder(causal_pattern(), Random(5));
  decoder.load_layer(0);
  Residual residual = decoder.embed(DType::fp64);
  const Problem first = decoder.attention_problem(residual);
  for (const Tensor& tensor : {first.q(), first.k(), first.v()}) {
    const std::vector<double> values = tensor.values();
    CHECK(std::abs(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size() - 1) < 0.2);
  }

  for (Index t = 1; t < small.q_len; ++t) std::ranges::copy(residual.tokens.row(0), residual.tokens.row(t).begin());
  const Problem repeated = decoder.attention_problem(residual);
  const auto score = [&](Index i, Index j) {
    double sum = 0;
    for (Index d = 0; d < small.head_dim; ++d) sum += repeated.q().at({0, 0, i, d}) * repeated.k().at({0, 0, j, d});
    return sum;
  };
  CHECK(std::abs(score(5, 2) - score(23, 20)) < 1e-12);
  CHECK(std::abs(score(5, 2) - score(5, 3)) > 1e-3);
  CHECK(repeated.v().at({0, 1, 0, 7}) == repeated.v().at({0, 1, 9, 7}));
}

TEST_CASE("the band spans the stacks that only round, and widens with their scatter") {
  const NoiseBand tight = noise_band(std::vector(8, NoiseSample{1.0, {2.0, 2.0, 2.0, 2.0}}));
  CHECK(std::abs(tight.low.at(7) - 1) < 1e-12);
  CHECK(std::abs(tight.high.at(7) - 2) < 1e-12);
  // Student's t with 24 degrees of freedom passes 4.29 with a chance of 1e-3 / 8. The logs' deviation is 0.1155.
  const double step = std::exp(0.1);
  const NoiseBand loose = noise_band(std::vector(8, NoiseSample{1.0, {2 / step, 2 / step, 2 * step, 2 * step}}));
  const double limit = std::log(loose.high.at(0) / 2) / (0.1155 * std::sqrt(1.25));
  CHECK((limit > 4.29 && limit < 5));
  CHECK(std::isfinite(noise_band({{0, {0, 0}}}).high.at(0)));
}

TEST_CASE("honest backends stay inside the band, and a scale 3% off leaves it") {
  const DType dtype = GENERATE(DType::bf16, DType::fp16, DType::fp32);
  const auto [seed, length] = GENERATE(std::pair(1, 9), std::pair(2, 24), std::pair(3, 57));
  CAPTURE(dtype_name(dtype), seed);
  Shape shape = small;
  shape.q_len = shape.kv_len = length;
  SimpleBackend fused("fused");
  SimpleBackend exact("exact", "exact");
  SimpleBackend wrong("wrong");
  wrong.scale_factor = 1.03;
  const Report report = stack_report({&fused, &exact, &wrong}, causal_pattern(dtype, shape), seed);

  const Amplification& stack = report.amplifications.at(0);
  for (const std::size_t honest : {0, 1}) {
    CHECK_FALSE(curve(report, honest).leaves_band_at);
    for (Index layer = 0; layer < layers; ++layer)
      CHECK(curve(report, honest).rel_l2.at(layer) >= stack.band_low[layer]);
    CHECK(std::abs(curve(report, honest).loss / stack.reference_loss - 1) < 0.01);
  }
  CHECK(curve(report, 2).leaves_band_at == 0);
  CHECK(count(report, Verdict::pass) == 2 * layers);
  CHECK_THAT(answer(report, "noise"), StartsWith("No: wrong is wrong") && ContainsSubstring("fused and exact stayed"));
  CHECK_THAT(answer(report, "depth"), ContainsSubstring("wrong leaves it at layer 0 (it also fails on its own)"));
}

TEST_CASE("a profile that rounds more passes, and is named where it leaves the band") {
  SimpleBackend eager("eager", "eager");
  const Shape shape{1, 8, 8, 64, 64, 16, 16};
  const Report report = stack_report({&eager}, causal_pattern(DType::bf16, shape, {.scale = 0.7}));
  CHECK(overall_verdict(report) == Verdict::pass);
  CHECK_THAT(answer(report, "depth"), ContainsSubstring("its profile, eager, rounds more"));
}

TEST_CASE("isolated pairs stay level while propagated pairs grow") {
  SimpleBackend flash("flash");
  SimpleBackend flex("flex", "exact");
  const Report report = stack_report({&flash, &flex});
  std::map<Mode, std::vector<double>> differences;
  for (const Pair& pair : report.pairs) differences[pair.mode].push_back(pair.mismatch.rel_l2);
  REQUIRE(differences[Mode::isolated].size() == layers);
  REQUIRE(differences[Mode::propagated].size() == layers);
  CHECK(differences[Mode::propagated].front() == differences[Mode::isolated].front());
  CHECK(differences[Mode::propagated].back() > 2 * differences[Mode::isolated].back());
  CHECK(flash.calls.size() == 2 * layers - 1);  // Both modes start from the same inputs.

  CHECK_THAT(answer(report, "noise"), StartsWith("Yes."));
  CHECK_THAT(answer(report, "grow with depth"), ContainsSubstring("no curve rises above"));
  CHECK_THAT(answer(report, "bit for bit"), ContainsSubstring("5 of 5 layers") && ContainsSubstring("--aligned"));
  CHECK_THAT(answer(stack_report({&flash, &flex}, causal_pattern(), 1, true), "bit for bit"), StartsWith("No:"));
}

TEST_CASE("backends that agree are said to, with the limits of --aligned") {
  SimpleBackend flash("flash");
  SimpleBackend flex("flex");
  const Report report = stack_report({&flash, &flex}, causal_pattern(), 1, true);
  CHECK_THAT(answer(report, "bit for bit"), ContainsSubstring("all 5 layers, isolated and propagated") &&
                                                ContainsSubstring("our kernels only") &&
                                                ContainsSubstring("sdpa_kernel"));
  CHECK(answer(report, "grow with depth").empty());
}

TEST_CASE("a backend that drops out leaves the others as they were") {
  SimpleBackend honest("honest");
  SimpleBackend broken("broken");
  const std::vector<double> alone = curve(stack_report({&honest}), 0).rel_l2;
  const auto run = [&] {
    Report report = stack_report({&honest, &broken});
    CHECK(curve(report, 0).rel_l2 == alone);
    return report;
  };
  // Call 0 serves both modes at layer 0; after it, odd calls are isolated and even ones propagated.
  SECTION("never supported") {
    broken.refusal = "no";
    const Report report = run();
    CHECK(count(report, Verdict::unsupported) == layers);
    CHECK(report.amplifications[0].curves.size() == 1);
    CHECK_THAT(answer(report, "noise"), StartsWith("Yes for honest, but broken does not support"));
    CHECK_THAT(answer(stack_report({&broken}), "noise"), StartsWith("Cannot tell"));
  }
  SECTION("crashes from layer 2 on") {
    broken.tamper = [](Index call, Outputs&) {
      if (call >= 3) throw BackendCrash("boom");
    };
    const Report report = run();
    CHECK(count(report, Verdict::crashed) == layers - 2);
    CHECK(curve(report, 1).rel_l2.size() == 2);
    CHECK(std::isnan(curve(report, 1).loss));
    CHECK_THAT(report.notes.at(0), ContainsSubstring("broken ends at layer 2: boom"));
    CHECK_THAT(answer(report, "depth"), ContainsSubstring("broken stops after layer 1"));
  }
  SECTION("gives NaN only on its own inputs") {
    broken.tamper = [](Index call, Outputs& outputs) {
      if (call == 4) put_nan(outputs);
    };
    const Report report = run();
    CHECK(count(report, Verdict::fail) == 1);
    CHECK(curve(report, 1).leaves_band_at == 2);
  }
}

TEST_CASE("a convention for empty rows does not move a curve") {
  SimpleBackend backend("mine");
  const MaskShape shape = small.mask_shape();
  const Mask mask = intersect(causal_mask(shape, Alignment::top_left), padding_mask(shape, {17}, Side::left));
  const Report report = stack_report({&backend}, normal_problem(DType::bf16, small, 0, mask));
  CHECK_FALSE(curve(report, 0).leaves_band_at);
  CHECK_THAT(answer(report, "noise"), StartsWith("Yes.") && ContainsSubstring("Rows that see no key"));
}

TEST_CASE("a stack depends on its seed and not on the thread count") {
  SimpleBackend backend("mine");
  const Problem odd = causal_pattern(DType::fp16, {2, 3, 1, 7, 7, 5, 3});
  const auto band = [&](int threads, std::uint64_t seed) {
    set_thread_count(threads);
    const Report report = stack_report({&backend}, odd, seed);
    set_thread_count(0);
    return report.amplifications.at(0).band_high;
  };
  CHECK(band(1, 1) == band(3, 1));
  CHECK(band(1, 1) != band(1, 2));
  CHECK_THROWS_AS(stack_report({&backend}, causal_pattern(DType::bf16, {1, 1, 1, 3, 4, 8, 8})), InputError);
}

TEST_CASE("masks that disagree are reported as such") {
  Report report;
  report.results.emplace_back().verdict = Verdict::pass;
  report.mask_audits.push_back({"case", audit_mask(causal_pattern().mask())});
  CHECK_THAT(answer_questions(report, {}).at(1).answer, StartsWith("Yes") && ContainsSubstring("all 576"));
  report.mask_audits[0].audit.comparisons.at(1).only_in_b = 3;
  CHECK_THAT(answer_questions(report, {}).at(1).answer, StartsWith("No") && ContainsSubstring("3 of 576"));
}

}  // namespace
}  // namespace attnparity
