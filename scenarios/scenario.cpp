#include "scenarios/scenario.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <limits>
#include <numbers>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/runs/stack/series.hpp"
#include "framework/runs/stack/stack.hpp"
#include "scenarios/builtin.hpp"
#include "scenarios/input_settings.hpp"
#include "scenarios/mask_settings.hpp"
#include "scenarios/settings.hpp"
#include "scenarios/storing.hpp"

namespace attnparity {
namespace {

constexpr std::string_view scenario_format = "attnparity.scenario/1";
constexpr Index max_count = Index{1} << 16;
constexpr Index max_length = Index{1} << 24;
constexpr Index max_dim = 4096;
constexpr Index max_layers = 1024;
constexpr double max_pairs = 0x1p40;  // Hours for the reference alone.

DType read_dtype(Settings& settings) {
  const std::string name = settings.text("dtype").value_or("bf16");
  if (const auto dtype = dtype_named(name); dtype && (is_16_bit_float(*dtype) || dtype == DType::fp32)) return *dtype;
  settings.fail("dtype", fmt::format("dtype must be bf16, fp16 or fp32, got '{}'", name));
}

/// q_len or kv_len. Either beats seq_len, except that an override beats the file.
Index read_length(Settings& settings, const std::string& key) {
  const Index both = settings.integer("seq_len", 1, max_length).value_or(256);
  const Index own = settings.integer(key, 1, max_length).value_or(both);
  return settings.is_overridden("seq_len") && !settings.is_overridden(key) ? both : own;
}

Strides read_strides(Settings& settings) {
  std::map<std::string, Layout> layouts_by_name;
  for (const Layout& layout : layouts) layouts_by_name.emplace(layout.name, layout);
  const auto layout = settings.choice("layout", layouts_by_name);
  const auto view = settings.choice<View>("view", {{"contiguous", View::contiguous},
                                                   {"transposed", View::transposed},
                                                   {"sliced", View::sliced},
                                                   {"padded", View::padded},
                                                   {"fused", View::fused},
                                                   {"broadcast", View::broadcast}});
  Strides strides{layout.value_or(layouts.front()), view.value_or(View::contiguous)};
  if (const auto operands = settings.names("strided")) strides.operands = {operands->begin(), operands->end()};
  for (const std::string& name : strides.operands) {
    if (name == "q" || name == "k" || name == "v" || name == "dout") continue;
    settings.fail("strided", fmt::format("strided must list some of q, k, v and dout, got '{}'", name));
  }
  return strides;
}

Closeness read_closeness(Settings& settings) {
  return {.atol = settings.number("atol", 0, 1e6).value_or(Closeness{}.atol),
          .rtol = settings.number("rtol", 0, 1e6).value_or(Closeness{}.rtol)};
}

/// The score terms as the file has them; their tensors are drawn once the sizes have been checked.
struct TermSettings {
  std::optional<double> scale;
  std::optional<double> softcap;
  bool alibi;
  bool has_slopes_by_batch;
  double bias_deviation;
  double sink_deviation;
};

TermSettings read_terms(Settings& settings) {
  return {.scale = settings.number("scale", -1e4, 1e4),
          .softcap = settings.number("softcap", 1e-3, 1e6),
          .alibi = settings.flag("alibi").value_or(false),
          .has_slopes_by_batch = settings.flag("alibi_by_batch").value_or(false),
          .bias_deviation = settings.amount("bias", 1e3).value_or(0),
          .sink_deviation = settings.amount("sinks", 1e3).value_or(0)};
}

std::optional<Tensor> normal_term(DType dtype, const Dims& dims, double deviation, const Random& random) {
  if (deviation == 0) return std::nullopt;
  std::vector<double> values(element_count(dims));
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = deviation * random.normal(i);
  return Tensor::from_values(dtype, dims, values);
}

/// ALiBi's geometric sequence, from 2^(-8 / heads) down to 2^-8. Batch entry b has b + 1 times those.
Tensor alibi_slopes(Index batch, Index heads) {
  std::vector<double> slopes;
  for (Index b = 0; b < batch; ++b) {
    for (Index h = 0; h < heads; ++h)
      slopes.push_back((b + 1) * portable_exp(-8 * std::numbers::ln2 * (h + 1) / heads));
  }
  return Tensor::from_values(DType::fp32, {batch, heads}, slopes);
}

ScoreTerms draw_terms(const TermSettings& terms, const Scenario& scenario) {
  const Shape& shape = scenario.shape;
  const Random random(scenario.seed);
  return {.scale = terms.scale,
          .softcap = terms.softcap,
          .alibi_slopes = terms.alibi
                              ? std::optional(alibi_slopes(terms.has_slopes_by_batch ? shape.batch : 1, shape.q_heads))
                              : std::nullopt,
          .bias = normal_term(scenario.dtype, {shape.q_heads, shape.q_len, shape.kv_len}, terms.bias_deviation,
                              random.stream("bias")),
          .sinks = normal_term(DType::fp32, {shape.q_heads}, terms.sink_deviation, random.stream("sinks"))};
}

/// An expression, or an object with one and its tensors, whose reals are fp32.
std::optional<ScoreMod> read_score_mod(Settings settings, const MaskShape& shape) {
  const std::string key = settings.has("expression") ? "expression" : Settings::shorthand;
  const auto source = settings.text(key);
  std::map<std::string, Tensor> tensors = settings.tensors("tensors");
  settings.reject_unknown_keys();
  if (!source && !tensors.empty()) settings.fail("tensors", "score_mod.tensors needs score_mod.expression");
  for (auto& [name, tensor] : tensors) tensor = is_float(tensor.dtype()) ? tensor.to(DType::fp32) : tensor;
  try {
    return source ? std::optional(ScoreMod(shape, *source, tensors)) : std::nullopt;
  } catch (const InputError& error) {
    settings.fail(key, error.what());
  }
}

void require_stackable(const Scenario& scenario, const Settings& settings) {
  const Shape& shape = scenario.shape;
  if (shape.q_len != shape.kv_len) {
    settings.fail("layers", fmt::format("a stack of {} layers needs q_len = kv_len, got {} and {}; use layers=1",
                                        scenario.layers, shape.q_len, shape.kv_len));
  }
  if (scenario.inputs != InputSpec{}) {
    settings.fail("inputs", "inputs needs layers=1: a stack makes its own Q, K and V, and scale sharpens its scores");
  }
  if (scenario.storage != StoragePlan{} || shape.lengths || scenario.dropout > 0) {
    settings.fail("layers", "packing, pages, lengths, quantisation and dropout need layers=1");
  }
  if (scenario.strides != Strides{}) {
    settings.fail(settings.has("view") ? "view" : "layout", "layout and view need layers=1: a stack is contiguous");
  }
}

/// A low estimate: one fp64 copy of each tensor and of each backend's output, and the stack's own.
double memory_bytes(const Scenario& scenario, const TermSettings& terms) {
  const Shape& shape = scenario.shape;
  const Index backends = std::ssize(scenario.backends);
  const double queries = static_cast<double>(shape.batch) * shape.q_heads * shape.q_len;
  const double keys = static_cast<double>(shape.batch) * shape.kv_heads * shape.kv_len;
  const double bias = terms.bias_deviation > 0 ? queries / shape.batch * shape.kv_len : 0;
  const double call =
      queries * (shape.head_dim + (2 + backends) * shape.value_dim) + keys * (shape.head_dim + shape.value_dim) + bias;
  const double kept = scenario.dropout > 0 ? queries * shape.kv_len : 0;
  return sizeof(double) * call + kept + (scenario.layers > 1 ? stack_memory_bytes(shape, backends) : 0);
}

Dropout draw_dropout(const Scenario& scenario) {
  const Tensor kept = Tensor::zeros(DType::boolean, scenario.shape.mask_shape().dims());
  const Random random = Random(scenario.seed).stream("dropout");
  for (Index i = 0, count = kept.numel(); i < count; ++i) kept.data<bool>()[i] = random.uniform(i) >= scenario.dropout;
  return {scenario.dropout, kept, scenario.seed};
}

void require_feasible(const Scenario& scenario, const TermSettings& terms, const Settings& settings) {
  const Shape& shape = scenario.shape;
  if (shape.q_heads % shape.kv_heads != 0) {
    settings.fail("kv_heads", fmt::format("kv_heads must divide heads ({}), got {}", shape.q_heads, shape.kv_heads));
  }
  if (scenario.dropout == 1) settings.fail("dropout", "dropout must be below 1");
  if (scenario.gradients && (scenario.storage.page_size > 0 || scenario.storage.cache_dtype)) {
    settings.fail("gradients", "a call with page_size or cache_dtype has no gradients");
  }
  if (scenario.storage.quantises_q && scenario.dtype == DType::fp32)
    settings.fail("dtype", "quantised_q needs dtype bf16 or fp16");
  if (scenario.layers > 1) require_stackable(scenario, settings);
  const std::string sizes =
      fmt::format("batch {}, heads {}, q_len {}, kv_len {}, head_dim {} and layers {}", shape.batch, shape.q_heads,
                  shape.q_len, shape.kv_len, shape.head_dim, scenario.layers);
  const double pairs = static_cast<double>(scenario.layers) * shape.batch * shape.q_heads * shape.q_len * shape.kv_len;
  if (pairs > max_pairs) {
    settings.fail("seq_len",
                  fmt::format("{} make {:.2g} query-key pairs; the limit is {:.2g}", sizes, pairs, max_pairs));
  }
  try {
    require_memory("a run with " + sizes, memory_bytes(scenario, terms));
  } catch (const InputError& error) {
    settings.fail("seq_len", error.what());
  }
}

}  // namespace

Shape read_shape(Settings& settings) {
  Shape shape;
  shape.batch = settings.integer("batch", 1, max_count).value_or(1);
  shape.q_heads = settings.integer("heads", 1, max_count).value_or(4);
  shape.kv_heads = settings.integer("kv_heads", 1, max_count).value_or(shape.q_heads);
  shape.q_len = read_length(settings, "q_len");
  shape.kv_len = read_length(settings, "kv_len");
  shape.head_dim = settings.integer("head_dim", 1, max_dim).value_or(64);
  shape.value_dim = settings.integer("value_dim", 1, max_dim).value_or(shape.head_dim);
  return shape;
}

Scenario parse_scenario(std::string_view json_text, const std::vector<std::string>& overrides,
                        const std::string& source) {
  Settings settings = Settings::parse(json_text, overrides, source);
  settings.require_format(scenario_format);
  Scenario scenario;
  scenario.name = settings.text("name").value_or(std::filesystem::path(source).stem().string());
  settings.text("description");  // For whoever reads the file.
  // For the gate.
  settings.names("only_with");
  settings.text("after");
  settings.flag("required");
  settings.flag("causal_beside_mask");
  scenario.seed = settings.integer("seed", 0, std::numeric_limits<Index>::max()).value_or(0);
  scenario.backends = settings.names("backends").value_or(std::vector<std::string>{"flash", "flex", "math"});
  scenario.user_named_backends = settings.names("backends").has_value();
  scenario.dtype = read_dtype(settings);
  scenario.shape = read_shape(settings);
  scenario.layers = settings.integer("layers", 1, max_layers).value_or(1);
  scenario.strides = read_strides(settings);
  scenario.closeness = read_closeness(settings);
  scenario.gradients = settings.flag("gradients").value_or(false);
  scenario.storage = read_storage_plan(settings, scenario.shape, scenario.seed);
  scenario.dropout = settings.number("dropout", 0, 1).value_or(0);
  const TermSettings terms = read_terms(settings);
  const Settings inputs = settings.group("inputs");
  const Settings mask = settings.group("mask");
  const Settings score_mod = settings.group("score_mod");
  settings.reject_unknown_keys();

  scenario.inputs = read_inputs(inputs, scenario.shape);
  require_feasible(scenario, terms, settings);
  const DrawnMask drawn =
      read_mask(mask, scenario.shape.mask_shape(), scenario.dtype, Random(scenario.seed).stream("mask"));
  scenario.mask = drawn.mask;
  scenario.terms = draw_terms(terms, scenario);
  scenario.terms.score_mod = read_score_mod(score_mod, scenario.shape.mask_shape());
  if (drawn.bias && scenario.terms.bias) settings.fail("bias", "bias and mask.add_to_scores cannot both be set");
  if (drawn.bias) scenario.terms.bias = drawn.bias;
  return scenario;
}

std::vector<ScenarioInfo> builtin_scenarios() { return describe_builtins(builtin_scenario_files()); }

Scenario load_scenario(const std::string& name_or_path, const std::vector<std::string>& overrides) {
  Scenario scenario =
      parse_scenario(builtin_or_file("scenario", builtin_scenario_files(), name_or_path), overrides, name_or_path);
  if (is_builtin(builtin_scenario_files(), name_or_path)) {
    scenario.user_named_backends =
        std::ranges::any_of(overrides, [](const std::string& text) { return split(text, '=')[0] == "backends"; });
  }
  return scenario;
}

Problem problem_pattern(const Scenario& scenario) {
  const Shape& shape = scenario.shape;
  const Tensor zero = Tensor::zeros(scenario.dtype, {1});
  std::optional<Mask> mask = scenario.mask;
  if (shape.lengths) mask = intersect(lengths_mask(shape.mask_shape()), mask.value_or(Mask::full(shape.mask_shape())));
  const Problem pattern{zero.broadcast_to(shape.q_dims()), zero.broadcast_to(shape.k_dims()),
                        zero.broadcast_to(shape.v_dims()), mask, scenario.terms};
  return scenario.gradients ? pattern.with_dout(zero.broadcast_to(shape.out_dims())) : pattern;
}

Problem make_problem(const Scenario& scenario) {
  const Problem pattern = problem_pattern(scenario);
  const Random random(scenario.seed);
  const Strides& strides = scenario.strides;
  const Inputs drawn = generate_inputs(scenario.inputs, pattern, random.stream("inputs"));
  const Inputs inputs{store("q", drawn.q, strides), store("k", drawn.k, strides), store("v", drawn.v, strides)};
  Problem problem(stored_by(scenario.storage, scenario.shape, inputs, random.stream("storage")), scenario.mask,
                  scenario.terms);
  if (scenario.dropout > 0) problem = problem.with_dropout(draw_dropout(scenario));
  if (!scenario.gradients) return problem;
  return problem.with_dout(store("dout", generate_dout(problem, random.stream("dout")), strides));
}

}  // namespace attnparity
