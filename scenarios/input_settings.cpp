#include "scenarios/input_settings.hpp"

#include <map>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity {
namespace {

constexpr double max_logit = 1e4;
constexpr double max_factor = 1e6;
constexpr double max_logit_offset = 1e12;
constexpr double default_offset = 4;

Generator read_generator(Settings& settings) {
  std::map<std::string, Generator> by_name;
  for (const GeneratorInfo& info : input_generators()) by_name[info.name] = info.generator;
  const Generator brief = settings.choice(Settings::shorthand, by_name).value_or(Generator::normal);
  return settings.choice("generator", by_name).value_or(brief);
}

void read_generator_keys(Settings& settings, const Shape& shape, InputSpec& spec) {
  switch (spec.generator) {
    case Generator::normal:
      break;
    case Generator::peaked:
    case Generator::near_flat:
      spec.deviation =
          settings.number("deviation", 0, max_logit).value_or(spec.generator == Generator::peaked ? 8 : 0.01);
      break;
    case Generator::outliers:
      spec.fraction = settings.number("fraction", 0, 1).value_or(spec.fraction);
      spec.size = settings.number("size", 0, max_factor).value_or(spec.size);
      break;
    case Generator::offset:
      spec.k_offset = spec.v_offset = default_offset;
      break;
    case Generator::repeated:
      spec.distinct = settings.integer("distinct", 1, Index{1} << 30).value_or(spec.distinct);
      spec.jitter = settings.number("jitter", 0, 1).value_or(spec.jitter);
      break;
    case Generator::sink:
      spec.nats = settings.number("nats", 0, max_logit).value_or(spec.nats);
      spec.key = settings.integer("key", -shape.kv_len, shape.kv_len - 1).value_or(spec.key);
      if (spec.key < 0) spec.key += shape.kv_len;
      break;
    case Generator::rising:
      spec.nats = settings.number("nats", -max_logit, max_logit).value_or(spec.nats);
      break;
  }
}

void read_value_keys(Settings& settings, InputSpec& spec) {
  struct Values {
    double scale;
    double offset;
  };
  // Constant V is a third, which fills its significand; tiny V is subnormal in fp16.
  const Values values = settings
                            .choice<Values>("values", {{"normal", {1, 0}},
                                                       {"offset", {1, default_offset}},
                                                       {"constant", {0, 1.0 / 3}},
                                                       {"zero", {0, 0}},
                                                       {"tiny", {1e-6, 0}}})
                            .value_or(Values{spec.v_scale, spec.v_offset});
  spec.v_scale = settings.number("v_scale", 0, max_factor).value_or(values.scale);
  spec.v_offset = settings.number("v_offset", -max_factor, max_factor).value_or(values.offset);
}

}  // namespace

InputSpec read_inputs(Settings settings, const Shape& shape) {
  InputSpec spec{.generator = read_generator(settings)};
  read_generator_keys(settings, shape, spec);
  read_value_keys(settings, spec);
  spec.q_scale = settings.number("q_scale", 0, max_factor).value_or(spec.q_scale);
  spec.logit_offset = settings.number("logit_offset", -max_logit_offset, max_logit_offset).value_or(0);
  spec.k_offset = settings.number("k_offset", -max_factor, max_factor).value_or(spec.k_offset);
  spec.junk = settings.number("junk", 0, fp32_format.max_finite).value_or(0);
  settings.reject_unknown_keys();
  return spec;
}

}  // namespace attnparity
