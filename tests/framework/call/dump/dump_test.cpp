#include "framework/call/dump/dump.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "framework/base/core/random.hpp"
#include "framework/base/io/safetensors.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/dump/saved_call.hpp"
#include "framework/call/dump/sequences.hpp"
#include "framework/call/dump/writer.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/runs/check/check_dumps.hpp"
#include "reference/reference.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/support/tensors.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;
using Values = std::vector<double>;

Tensor bf16(const Dims& shape) { return Tensor::zeros(DType::bf16, shape); }
Tensor row(DType dtype, const Values& values) { return Tensor::from_values(dtype, {std::ssize(values)}, values); }

/// Each of `names` is one head of 3 tokens.
Dump dump_of(const Names& names = {"q", "k", "v", "out"}) {
  Dump dump{"dump", {}};
  for (const std::string& name : names) dump.tensors[name] = bf16({1, 1, 3, 2});
  return dump;
}

Dump with(Dump dump, const std::map<std::string, StoredTensor>& tensors) {
  for (const auto& [name, tensor] : tensors) dump.tensors[name] = tensor;
  return dump;
}

SavedCall call_of(const Dump& dump, const CallSettings& given = {}, std::size_t layer = 0) {
  LayerReader::Used used;
  return read_call(LayerReader(dump, find_layers(dump).at(layer), used), given);
}

Report check_dump(const Dump& dump, const DumpOptions& options = {}, const OracleFactory& oracles = make_oracle,
                  const Progress& progress = ignore_progress) {
  return check_calls({{dump}, options.call, DumpedCalls::Needs::outputs}, options, oracles, progress);
}

Values visible(const SavedCall& call) { return dense_mask(call.problem.mask()).values(); }

Names prefixes(const Dump& dump) {
  Names found;
  for (const Layer& layer : find_layers(dump)) found.push_back(layer.prefix);
  return found;
}

TEST_CASE("layers are found by their prefixes, in numeric order") {
  CHECK(prefixes(dump_of()) == Names{""});
  CHECK(prefixes(dump_of({"q", "k", "v", "layers.10.out", "layers.9.out.a", "layers.9.lse.v"})) ==
        Names{"layers.9.", "layers.10."});
  CHECK(prefixes(dump_of({"h.2.attn.q", "h.2.mlp.out", "h.1.attn.out", "out"})) == Names{"h.1.attn.", "h.2.attn."});
  CHECK(find_layers(dump_of({"gpt2.layer_12.q"})).at(0).number == 12);
  CHECK_THROWS_WITH(find_layers(dump_of({"l.3.q", "l.03.q"})), ContainsSubstring("are the same layer"));
  CHECK_THROWS_WITH(find_layers(dump_of({"l.99999999999999999999.q"})), ContainsSubstring("too large"));
}

TEST_CASE("a layer that lacks a tensor is an error, not a layer left out") {
  const auto check = [](const Names& names) { return check_dump(dump_of(names)); };
  CHECK_THROWS_WITH(check({"query", "k", "v", "out"}), ContainsSubstring("missing q.") && ContainsSubstring("query"));
  CHECK_THROWS_WITH(check({"q", "k", "v"}), ContainsSubstring("missing out."));
  CHECK_THROWS_WITH(check({"k", "v", "l.0.q", "l.0.out", "l.1.q", "out"}), ContainsSubstring("missing l.1.out."));
  CHECK_THROWS_WITH(check({"k", "v", "l.0.q", "l.0.out", "l.1.out"}), ContainsSubstring("missing l.1.q."));
}

TEST_CASE("a flag overrides a layer's setting, which overrides a shared one") {
  Dump dump = dump_of({"q", "k", "v", "l.0.out.a", "l.0.out.b", "l.1.out.a", "l.1.out.b"});
  dump.settings = {{"scale", "0.5"},     {"l.1.scale", "2e-1"},  {"softcap", "30"},         {"l.1.softcap", "none"},
                   {"profile", "exact"}, {"profile.b", "eager"}, {"l.1.profile.b", "fused"}};
  CHECK(call_of(dump).description == "layout bhsd; no mask; scale 0.5; softcap 30");
  CHECK(call_of(dump, {}, 1).description == "layout bhsd; no mask; scale 0.2");
  CHECK(describe_profiles(call_of(dump).outputs) == "profile exact for a, eager for b");
  CHECK(describe_profiles(call_of(dump, {}, 1).outputs) == "profile exact for a, fused for b");
  const SavedCall overridden = call_of(dump, {.terms = {.scale = 3}, .profile = named_profile("prescaled")}, 1);
  CHECK(overridden.problem.scale() == 3);
  CHECK(overridden.outputs.at(1).profile == named_profile("prescaled"));

  for (const char* key : {"scale", "causal", "layout", "profile"}) {
    dump.settings = {{key, "1/8"}};
    CHECK_THROWS_WITH(call_of(dump), ContainsSubstring("metadata's " + std::string(key)) && ContainsSubstring("'1/8'"));
  }
}

TEST_CASE("causal, an expression and a mask tensor intersect") {
  const Dump dump = with(dump_of(), {{"mask", row(DType::boolean, {1, 0, 1})}, {"id", row(DType::i32, {0, 0, 1})}});
  CHECK(visible(call_of(dump)) == Values{1, 0, 1, 1, 0, 1, 1, 0, 1});
  CHECK(visible(call_of(dump, {.causal = Alignment::top_left})) == Values{1, 0, 0, 1, 0, 0, 1, 0, 1});
  CHECK(visible(call_of(dump, {.mask = "id[q_idx] == id[kv_idx]", .causal = Alignment::top_left})) ==
        Values{1, 0, 0, 1, 0, 0, 0, 0, 1});
}

TEST_CASE("an expression reads the layer's own tensors first, and says what a mask that it reads means") {
  const Dump dump = with(dump_of({"q", "k", "v", "l.0.out", "l.1.out"}),
                         {{"mask", row(DType::i64, {1, 0, 0})}, {"l.1.mask", row(DType::i64, {0, 0, 1})}});
  const CallSettings inverted{.mask = "mask[kv_idx] == 0"};
  CHECK(visible(call_of(dump, inverted, 0)) == Values{0, 1, 1, 0, 1, 1, 0, 1, 1});
  CHECK(visible(call_of(dump, inverted, 1)) == Values{1, 1, 0, 1, 1, 0, 1, 1, 0});
  CHECK_THROWS_WITH(call_of(dump, {.mask = "masc[kv_idx] == 0"}), ContainsSubstring("did you mean 'mask'"));
}

TEST_CASE("a floating-point mask is added to the scores, unless it holds only 0 and 1") {
  const auto masked = [](DType dtype, const Values& values) { return with(dump_of(), {{"mask", row(dtype, values)}}); };
  const SavedCall hiding = call_of(masked(DType::fp16, {-65504, 0, -infinity}));
  CHECK(visible(hiding) == Values{0, 1, 0, 0, 1, 0, 0, 1, 0});
  CHECK_FALSE(hiding.problem.terms().bias);

  const Dump finite = masked(DType::fp32, {-10000, 0, -infinity});
  CHECK(visible(call_of(finite)) == Values{1, 1, 0, 1, 1, 0, 1, 1, 0});
  CHECK(call_of(finite).problem.terms().bias->at({0, 0, 2, 0}) == -10000);
  CHECK_THROWS_WITH(call_of(with(finite, {{"bias", bf16({3})}})), ContainsSubstring("save their sum as bias"));
  for (const DType dtype : {DType::fp32, DType::i64}) {
    CHECK(visible(call_of(masked(dtype, {1, 0, 1}))) == Values{1, 0, 1, 1, 0, 1, 1, 0, 1});
  }
}

TEST_CASE("a tensor that does not fit is named") {
  const auto refused = [](const std::string& name, const StoredTensor& tensor, const std::string& rule) {
    CHECK_THROWS_WITH(call_of(with(dump_of({"q", "k", "v", "out.a"}), {{name, tensor}})),
                      ContainsSubstring(name + " " + rule) && !ContainsSubstring("--layout"));
  };
  refused("q", bf16({6}), "must have 4 axes");
  refused("k", Tensor::zeros(DType::fp16, {1, 1, 3, 2}), "must have q's dtype");
  refused("v", Unreadable::of_dtype("F8_E8M0"), "must be bf16");
  refused("out.a", Tensor::zeros(DType::i64, {1, 1, 3, 2}), "must have a floating-point dtype");
  refused("out.a", bf16({1, 4, 2}), "must have the shape [1, 1, 3, 2]");
  refused("out.", bf16({1, 1, 3, 2}), "needs a backend name");
  refused("lse.a", bf16({4}), "must have the shape");
  refused("mask", Tensor::zeros(DType::boolean, {3, 4}), "must broadcast");
  refused("bias", bf16({4}), "must broadcast");
  refused("sinks", bf16({2}), "must broadcast");
}

TEST_CASE("another layout is suggested where it would fit") {
  const auto shaped = [](const Dims& q, const Dims& k) {
    return Dump{"dump", {{"q", bf16(q)}, {"k", bf16(k)}, {"v", bf16(k)}, {"out", bf16(q)}}};
  };
  const Dump grouped = shaped({2, 5, 4, 8}, {2, 7, 2, 8});
  CHECK_THROWS_WITH(call_of(grouped), Catch::Matchers::EndsWith("The layout is bhsd; the shapes fit --layout bshd"));
  CHECK(call_of(grouped, {.layout = parse_layout("bshd")}).problem.describe() == "bf16 2x4/2x5/7x8");

  const Dump plain = shaped({1, 20, 4, 8}, {1, 20, 4, 8});
  CHECK_THAT(call_of(plain).warning.value(), ContainsSubstring("20 heads") && ContainsSubstring("--layout bshd"));
  CHECK_FALSE(call_of(plain, {.layout = parse_layout("bhsd")}).warning);
  CHECK_FALSE(call_of(dump_of()).warning);
}

TEST_CASE("packed sequences get their own parts of a mask over all tokens, whatever their lengths") {
  for (Index trial = 0; trial < 10; ++trial) {
    const Random random = Random(7).stream(trial);
    Values q_starts{0};
    Values kv_starts{0};
    for (Index i = 0; i < 4; ++i) {  // The second has no query and the third no key.
      q_starts.push_back(q_starts.back() + (i == 1 ? 0 : 1 + random.below(2 * i, 300)));
      kv_starts.push_back(kv_starts.back() + (i == 2 ? 0 : 1 + random.below(2 * i + 1, 300)));
    }
    const Tensor keys = bf16({static_cast<Index>(kv_starts.back()), 1, 2});
    const Resolved call = resolve({bf16({static_cast<Index>(q_starts.back()), 1, 2}),
                                   keys,
                                   keys,
                                   {row(DType::i32, q_starts), row(DType::i32, kv_starts)}});
    const Mask whole = causal_mask(shape_of_tokens(call), static_cast<Alignment>(trial % 2));
    const MaskShape shape = call.shape.mask_shape();
    CHECK(bit_identical(dense_mask(mask_of_sequences(shape, whole, origins_in_tokens(call))),
                        pairs_of_sequences(shape, dense_mask(whole), origins_in_tokens(call))));
  }
}

TEST_CASE("a saved call reads back as it was, with only the pages in use of a large pool") {
  const Tensor q = testing::normal_tensor(DType::fp16, {5, 2, 8}, 1);
  const Tensor pool = Tensor::sparse_zeros(DType::e4m3, {Index{1} << 27, 4, 1, 8});
  const Values pages{1e8, 7, 7, -1};
  for (const Index page : {100'000'000, 7})
    pool.sliced(0, page, page + 1).assign(testing::normal_tensor(DType::e4m3, {1, 4, 1, 8}, page));
  const Tensor starts = row(DType::i32, {0, 3, 5});
  const Problem paged({q,
                       pool,
                       pool,
                       {.cu_seqlens_q = starts,
                        .block_table = Tensor::from_values(DType::i32, {2, 2}, pages),
                        .kv_lengths = row(DType::i32, {6, 3}),
                        .v_descale = row(DType::fp64, {0.3})}});
  const Problem packed = Problem({q, q, q, {starts, starts}})
                             .with_dropout({0.25, row(DType::boolean, {1, 0, 1})})
                             .with_dout(Tensor::full(DType::fp16, {2, 2, 3, 8}, 1));
  const testing::TemporaryFolder folder;
  for (const Problem& unmasked : {paged, packed}) {
    const Problem problem = unmasked.restated(causal_mask(unmasked.shape().mask_shape(), Alignment::bottom_right), {});
    const auto oracle = make_oracle(problem);
    Outputs outputs{oracle->exact().out.to(DType::fp16), oracle->exact().lse->to(DType::fp32)};
    if (problem.dout()) outputs.gradients.dk = oracle->exact_gradients().dk->to(DType::fp16);
    write_dump(folder / "case", problem, outputs, {});
    const Dump dump = read_dumps({folder / "case"}).at(0);
    const SavedCall call = call_of(dump);
    CHECK(dump.is_format_2);
    CHECK(call.problem.describe() == problem.describe());
    CHECK(bit_identical(make_oracle(call.problem)->exact().out, oracle->exact().out));
    const Report report = check_dump(dump, {});
    CHECK(std::ranges::count(report.results, Verdict::pass, &Result::verdict) == (problem.dout() ? 3 : 2));
    if (problem.dout()) continue;
    CHECK(call.problem.stored().k.size(0) == 2);
    CHECK_THAT(call.warning.value(), ContainsSubstring("compacted to the 2 pages in use of 134217728"));
  }
}

TEST_CASE("whatever is not used is named in a note") {
  Dump dump = dump_of({"q", "k", "v", "out.a", "out.b", "lse", "dout", "x.0.y", "x.1.y", "x.2.y"});
  dump = with(dump, {{"id", row(DType::i64, {0, 0, 1})}, {"id2", Unreadable::of_dtype("C64")}});
  dump.settings = {{"sclae", "2"}, {"scale", "3"}};
  const Report report = check_dump(dump, {{.mask = "id[q_idx] == id[kv_idx]", .terms = {.scale = 1}}});
  CHECK(report.notes == Names{"dump: judged with layout bhsd; mask `id[q_idx] == id[kv_idx]`; scale 1; profile fused.",
                              "dump: tensors not used: dout, id2, lse, x.*.y.", "dump: metadata not used: sclae."});
}

TEST_CASE("a dump in memory is judged layer by layer, with one oracle for all of a layer's outputs") {
  Dump dump{"model", {}};
  for (const int number : {10, 2}) {
    const Problem problem = testing::normal_problem(DType::bf16, {1, 2, 2, 20, 20, 8, 8}, number);
    const Tensor out = plain_attention(problem).out.to(DType::bf16);
    const std::string prefix = "layers." + std::to_string(number) + ".";
    dump = with(dump, {{prefix + "q", problem.q()},
                       {prefix + "k", problem.k()},
                       {prefix + "v", problem.v()},
                       {prefix + "out.a", out},
                       {prefix + "out.b", number == 10 ? problem.v() : out}});
  }
  Names events;
  const Progress progress = [&](std::string_view label, Index, Index) { events.emplace_back(label); };
  const Report report = check_dump(
      dump, {},
      [&](const Problem& problem) {
        if (problem.describe() == "bf16 1x2x20x8")
          events.emplace_back("oracle");  // Diagnosis cuts problems of its own.
        return make_oracle(problem);
      },
      progress);

  CHECK(events == Names{"model, layers.2", "oracle", "model, layers.10", "oracle"});
  CHECK(report.provenance.title == "model: bf16, batch 1, 2 heads, 20 queries, 20 keys, head dim 8, 2 layers");
  REQUIRE(report.results.size() == 4);
  for (const Result& result : report.results) {
    CHECK(result.verdict == (result.layer == 10 && result.backend == "b" ? Verdict::fail : Verdict::pass));
  }
  REQUIRE(report.pairs.size() == 2);
  for (const Pair& pair : report.pairs) CHECK(pair.mismatch.bit_identical == (pair.layer == 2));
}

class Parts {
 public:
  std::filesystem::path file(const std::string& name, const Names& tensor_names, const Metadata& metadata = {}) const {
    std::map<std::string, Tensor> tensors;
    for (const std::string& tensor_name : tensor_names) tensors[tensor_name] = bf16({1});
    std::filesystem::create_directories((folder_ / name).parent_path());
    write_safetensors(folder_ / name, tensors, metadata);
    return folder_ / name;
  }

 private:
  testing::TemporaryFolder folder_;
};

TEST_CASE_METHOD(Parts, "parts are merged, whole dumps stay apart, and a clash is an error") {
  const auto whole = file("whole", {"q", "k", "v", "out"});
  const auto inputs = file("inputs", {"q", "k", "v"}, {{"format", dump_format}, {"scale", "1"}});
  const std::vector<Dump> merged = read_dumps({inputs, file("a", {"out.a"}), file("b", {"out.b"})});
  REQUIRE(merged.size() == 1);
  CHECK(merged[0].tensors.size() == 5);
  CHECK(merged[0].settings == Metadata{{"scale", "1"}});

  const std::vector<Dump> apart = read_dumps({whole, file("other/whole", {"q", "k", "v", "out"})});
  REQUIRE(apart.size() == 2);
  CHECK(apart[0].name != apart[1].name);

  CHECK_THROWS_WITH(read_dumps({whole, whole}), ContainsSubstring("given twice"));
  CHECK_THROWS_WITH(read_dumps({whole, inputs}), ContainsSubstring("whole and inputs both hold a tensor 'k'"));
  CHECK_THROWS_WITH(read_dumps({inputs, file("c", {"out"}, {{"format", dump_format}, {"scale", "2"}})}),
                    ContainsSubstring("scale is '1' in inputs and '2' in c"));
}

TEST_CASE_METHOD(Parts, "metadata counts only in our format, of a version that we know") {
  const Dump foreign = read_dumps({file("a", {"q"}, {{"format", "pt"}, {"scale", "2"}, {"author", "x"}})}).at(0);
  CHECK(foreign.settings.empty());
  CHECK_THAT(foreign.notes.at(0), ContainsSubstring("not used") && Catch::Matchers::EndsWith(": scale."));
  CHECK_THROWS_WITH(read_dumps({file("b", {"q"}, {{"format", "attnparity.dump/3"}})}),
                    ContainsSubstring("got 'attnparity.dump/3'"));
}

}  // namespace
}  // namespace attnparity
