#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/judge/trial.hpp"
#include "reference/reference.hpp"
#include "scenarios/scenario.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Overrides = std::vector<std::string>;

Problem problem_of(const Overrides& overrides) { return make_problem(parse_scenario("{}", overrides)); }

Index count_verdicts(Backend& backend, Oracle& oracle, Verdict verdict) {
  return std::ranges::count(run_trial(backend, oracle, {}).results, verdict, &Result::verdict);
}

TEST_CASE("every variant fails where it says it shows, and the honest twin passes there") {
  const auto twin = make_honest_twin();
  for (const Fault& fault : fault_catalogue()) {
    for (const FaultVariant& variant : fault.variants) {
      CAPTURE(fault.id, variant.name);
      CHECK(!variant.shows_on.empty());
      for (const Overrides& overrides : variant.shows_on) {
        CAPTURE(overrides);
        const auto oracle = make_oracle(problem_of(overrides));
        CHECK(count_verdicts(*make_faulty_backend(fault.id + "/" + variant.name), *oracle, Verdict::fail) > 0);
        CHECK(count_verdicts(*twin, *oracle, Verdict::pass) == (variant.backward_only ? 5 : 2));
      }
    }
  }
}

Tensor faulty_output(const std::string& id, const Problem& problem) {
  return make_faulty_backend(id)->run(problem).out;
}

bool is_harmless(const std::string& id, const Problem& problem) {
  return bit_identical(faulty_output(id, problem), make_honest_twin()->run(problem).out);
}

TEST_CASE("a fault in an argument computes what an honest kernel would for the wrong argument") {
  struct Mistake {
    std::string id;
    Overrides asked;
    std::string computed;
  };
  const Overrides window{"seq_len=150", "mask=sliding-window", "mask.window=20"};
  const Overrides left_padded{"seq_len=70", "mask=padding", "mask.side=left", "mask.causal=true", "mask.lengths=[50]"};
  const std::vector<Mistake> mistakes{
      {"causal-alignment/top-left", {"q_len=30", "kv_len=150", "mask=causal"}, "mask.alignment=top-left"},
      {"causal-alignment/top-left", {"q_len=150", "kv_len=30", "mask=causal"}, "mask.alignment=top-left"},
      {"causal-alignment/top-left", {"q_len=30", "kv_len=150", "mask=sliding-window"}, "mask.alignment=top-left"},
      {"causal-alignment/bottom-right",
       {"q_len=60", "kv_len=150", "mask=sliding-window", "mask.alignment=top-left"},
       "mask.alignment=bottom-right"},
      {"mask-off-by-one/diagonal-extra", window, "mask.after=1"},
      {"mask-off-by-one/diagonal-lost", {"seq_len=70", "mask=causal"}, "mask=kv_idx < q_idx"},
      {"mask-off-by-one/window-wider", window, "mask.window=21"},
      {"mask-off-by-one/window-narrower", window, "mask.window=19"},
      {"mask-off-by-one/document-end", {"seq_len=70", "mask=padding", "mask.lengths=[50]"}, "mask.lengths=[51]"},
      {"mask-off-by-one/document-start", left_padded, "mask=(kv_idx <= q_idx) & (kv_idx >= 19) & (q_idx >= 20)"},
      {"mask-ignored/lower-bound", window, "mask=causal"},
      {"mask-ignored/documents", {"seq_len=70", "mask=documents"}, "mask=causal"},
      {"mask-polarity/inverted", {"seq_len=70", "mask=causal"}, "mask=kv_idx > q_idx"},
      {"mask-misindexed/transposed", {"seq_len=70", "mask=causal"}, "mask=kv_idx >= q_idx"},
      {"tail-keys-dropped/tile-64", {"seq_len=150"}, "mask=kv_idx < 128"},
      {"wrong-scale/padded-dim", {"seq_len=70", "head_dim=40"}, "scale=0.125"},
      {"softcap/added-30", {"seq_len=70"}, "softcap=30"},
  };
  for (const auto& [id, asked, computed] : mistakes) {
    CAPTURE(id, asked);
    Overrides instead = asked;
    instead.push_back(computed);
    CHECK(bit_identical(faulty_output(id, problem_of(asked)), make_honest_twin()->run(problem_of(instead)).out));
  }
}

std::vector<std::string> failed_tensors(const std::string& id, const Overrides& overrides) {
  std::vector<std::string> failed;
  for (const Result& result : run_trial(*make_faulty_backend(id), *make_oracle(problem_of(overrides)), {}).results) {
    if (result.verdict == Verdict::fail) failed.push_back(result.tensor.name());
  }
  return failed;
}

TEST_CASE("a fault of the backward pass fails just the gradients that it reaches") {
  using Names = std::vector<std::string>;
  const Overrides settings{"gradients=true", "seq_len=70", "heads=4", "kv_heads=2", "mask=causal", "softcap=3"};
  CHECK(failed_tensors("backward-mask", settings) == Names{"dq", "dk", "dv"});
  CHECK(failed_tensors("backward-delta", settings) == Names{"dq", "dk"});
  CHECK(failed_tensors("softcap/backward-slope", settings) == Names{"dq", "dk"});
  CHECK(failed_tensors("gqa-mapping/backward-lost-head", settings) == Names{"dk", "dv"});
  CHECK(failed_tensors("wrong-scale/backward-dq", settings) == Names{"dq"});
  CHECK(failed_tensors("lse-base", settings) == Names{"lse"});
}

TEST_CASE("a fault of the forward pass has the gradients of the function that it computes") {
  const auto gradients = [](Backend& backend, const Overrides& overrides) {
    return attempt(backend, problem_of(overrides)).outputs.value().gradients;
  };
  const Gradients got = gradients(*make_faulty_backend("softcap/added-30"), {"gradients=true", "seq_len=70"});
  const Gradients honest = gradients(*make_honest_twin(), {"gradients=true", "seq_len=70", "softcap=30"});
  for (const auto tensor : {&Gradients::dq, &Gradients::dk, &Gradients::dv}) {
    CHECK(bit_identical((got.*tensor).value(), (honest.*tensor).value()));
  }
}

TEST_CASE("faults that need an unusual input are harmless on a convenient one") {
  const Problem convenient = problem_of({"seq_len=128", "heads=2"});
  const Overrides hidden{"causal-alignment", "mask-off-by-one",    "mask-ignored",      "mask-polarity",
                         "mask-misindexed",  "tail-keys-admitted", "tail-keys-dropped", "bias",
                         "sink-count",       "gqa-mapping",        "dead-memory-read",  "empty-row-nan"};
  for (const Fault& fault : fault_catalogue()) {
    if (std::ranges::count(hidden, fault.id) == 0) continue;
    for (const FaultVariant& variant : fault.variants) {
      CAPTURE(fault.id, variant.name);
      CHECK(is_harmless(fault.id + "/" + variant.name, convenient));
    }
  }
  CHECK(is_harmless("layout/contiguous", convenient));
  CHECK(is_harmless("layout/swapped", problem_of({"seq_len=20", "layout=bshd"})));
  CHECK(is_harmless("causal-alignment", problem_of({"q_len=1", "kv_len=70"})));
  CHECK(is_harmless("tail-keys-admitted", problem_of({"seq_len=65", "mask=causal"})));
  CHECK(is_harmless("dead-memory-read", problem_of({"seq_len=65", "head_dim=40"})));
  CHECK(is_harmless("low-precision-accumulator/output-16", problem_of({"seq_len=70", "dtype=fp32"})));
}

TEST_CASE("a dead read meets the unused slots of a cache, and nothing outside the view's extent") {
  const Problem packed = problem_of({"seq_len=40", "heads=2"});
  const Tensor cache = Tensor::full(packed.dtype(), {1, 2, 64, 64}, std::nan("")).sliced(2, 0, 40);
  cache.assign(packed.v());
  const Tensor out = faulty_output("dead-memory-read", packed.with_inputs(packed.q(), packed.k(), cache));
  CHECK(std::isnan(out.at({0, 0, 0, 0})));
  CHECK(std::isfinite(out.at({0, 1, 0, 0})));  // The last head's unused slots lie past the extent.
}

TEST_CASE("a fault's id gives its first variant, and an unknown name is refused") {
  const Problem problem = problem_of({"seq_len=20"});
  const auto backend = make_faulty_backend("wrong-scale");
  CHECK(backend->name() == "faulty:wrong-scale");
  CHECK(bit_identical(backend->run(problem).out, make_faulty_backend("wrong-scale/one")->run(problem).out));
  CHECK_THROWS_WITH(make_faulty_backend("wrong-scales"), ContainsSubstring("unknown fault 'wrong-scales'"));
  CHECK_THROWS_WITH(make_faulty_backend("wrong-scale/"), ContainsSubstring("unknown wrong-scale variant ''"));
}

}  // namespace
}  // namespace attnparity
