#include "scenarios/generators.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/live_queries.hpp"

namespace attnparity {
namespace {

enum class Operand { q, k, v };

/// Draws the rows of one of Q, K and V, before they are rounded.
class RowSource {
 public:
  RowSource(const InputSpec& spec, Operand operand, const Problem& pattern, const Random& random)
      : spec_(spec),
        operand_(operand),
        scale_(pattern.scale() != 0 ? pattern.scale() : 1),
        kv_len_(pattern.shape().kv_len),
        values_(random.stream(static_cast<Index>(operand))),
        tokens_(random.stream("tokens")) {}

  /// `head` counts through batch entries too.
  void draw(Index head, Index position, std::span<double> row) const {
    draw_generator(head, position, row);
    for (double& value : row) {
      if (operand_ == Operand::q) value *= spec_.q_scale;
      if (operand_ == Operand::k) value += spec_.k_offset;
      if (operand_ == Operand::v) value = value * spec_.v_scale + spec_.v_offset;
    }
    if (spec_.logit_offset != 0 && operand_ != Operand::v) offset_logits(row);
  }

 private:
  /// Channel 0 of every query, where a generator sets the logits through channel 0 of the keys.
  static constexpr double query_level = 4;

  void draw_generator(Index head, Index position, std::span<double> row) const {
    const Random random = values_.stream(head).stream(position);
    for (Index d = 0; d < std::ssize(row); ++d) row[d] = random.normal(d);
    switch (spec_.generator) {
      case Generator::peaked:
      case Generator::near_flat:
        return spread_logits(row);
      case Generator::outliers:
        return add_outliers(random.stream("outliers"), row);
      case Generator::repeated:
        return repeat_token(head, position, row);
      case Generator::sink:
        return add_sink(position, row);
      case Generator::rising:
        return add_rise(position, row);
      case Generator::normal:
      case Generator::offset:
        return;
    }
  }

  /// Unit-normal q and k give logits of deviation |scale| sqrt(D); the two share the gain that changes it.
  void spread_logits(std::span<double> row) const {
    if (operand_ == Operand::v) return;
    const double gain = std::sqrt(spec_.deviation / (std::abs(scale_) * std::sqrt(static_cast<double>(row.size()))));
    for (double& value : row) value *= gain;
  }

  void add_outliers(const Random& random, std::span<double> row) const {
    for (Index d = 0; d < std::ssize(row); ++d) {
      if (random.uniform(d) < spec_.fraction) row[d] *= spec_.size;
    }
  }

  /// The first positions take each token in turn, so that all of them occur.
  void repeat_token(Index head, Index position, std::span<double> row) const {
    const Index token = position < spec_.distinct ? position : tokens_.below(position, spec_.distinct);
    const Random random = values_.stream(head).stream("tokens").stream(token);
    for (Index d = 0; d < std::ssize(row); ++d) row[d] = random.normal(d) + spec_.jitter * row[d];
  }

  /// Channel 0 is the same in every query, and 0 in every key but the sink, which has no other channel.
  void add_sink(Index position, std::span<double> row) const {
    if (operand_ == Operand::q) row[0] = query_level;
    if (operand_ != Operand::k) return;
    if (position == spec_.key) std::ranges::fill(row, 0);
    row[0] = position == spec_.key ? spec_.nats / (scale_ * query_level) : 0;
  }

  void add_rise(Index position, std::span<double> row) const {
    if (operand_ == Operand::q) row[0] = query_level;
    if (operand_ == Operand::k) row[0] = spec_.nats * position / kv_len_ / (scale_ * query_level);
  }

  /// Q and K share the product, so that both fit in fp16. Q's share is a power of two, which no dtype rounds.
  void offset_logits(std::span<double> row) const {
    const double product = spec_.logit_offset / scale_;
    const double query_share = std::ldexp(1.0, std::ilogb(product) / 2);
    row.back() = operand_ == Operand::q ? query_share : product / query_share;
  }

  const InputSpec& spec_;
  Operand operand_;
  double scale_;  ///< 1 in place of 0, where no input can change a logit.
  Index kv_len_;
  Random values_;
  Random tokens_;
};

Tensor generate(std::string_view name, const Tensor& like, const RowSource& source) {
  constexpr Index rows_per_task = 64;
  Tensor tensor = Tensor::zeros(like.dtype(), like.shape());
  const Index length = like.size(2);
  const Index rows = like.size(0) * like.size(1) * length;
  parallel_for(ceil_div(rows, rows_per_task), [&](Index task) {
    std::vector<double> row(like.size(3));
    for (Index at = task * rows_per_task; at < std::min(rows, (task + 1) * rows_per_task); ++at) {
      const Index head = at / length;
      source.draw(head, at % length, row);
      for (const double value : row) {
        if (std::isfinite(round_to(value, like.dtype()))) continue;
        throw InputError(
            fmt::format("inputs: {} reaches {:g}, which {} cannot hold", name, value, dtype_name(like.dtype())));
      }
      tensor.write({head / like.size(1), head % like.size(1), at % length}, row);
    }
  });
  return tensor;
}

/// For each key of one KV head, whether any query that shares the head sees it.
std::vector<bool> seen_keys(const Problem& pattern, Index b, Index kv_head) {
  const Mask& mask = pattern.mask();
  const Index group = pattern.shape().q_heads / pattern.shape().kv_heads;
  std::vector<bool> seen(pattern.shape().kv_len);
  for (Index h = kv_head * group; h < (kv_head + 1) * group; ++h) {
    for (Index tile = 0; tile < mask.q_tiles() * mask.kv_tiles(); ++tile) {
      const MaskRegion region = mask.region(b, h, tile / mask.kv_tiles(), tile % mask.kv_tiles());
      const TileBits bits = mask.bitmap(region);
      for (Index j = 0; j < region.keys(); ++j) {
        for (Index i = 0; i < region.queries() && !seen[region.kv_begin + j]; ++i) {
          seen[region.kv_begin + j] = bits.test(i, j);
        }
      }
    }
  }
  return seen;
}

void add_junk(const Inputs& inputs, double junk, const Problem& pattern) {
  if (!std::isfinite(round_to(junk, pattern.dtype()))) {
    throw InputError(fmt::format("inputs.junk must fit {}, got {:g}", dtype_name(pattern.dtype()), junk));
  }
  const Index heads = pattern.shape().kv_heads;
  parallel_for(pattern.shape().batch * heads, [&](Index head) {
    const std::vector<bool> seen = seen_keys(pattern, head / heads, head % heads);
    for (Index j = 0; j < std::ssize(seen); ++j) {
      if (seen[j]) continue;
      for (const Tensor* tensor : {&inputs.k, &inputs.v}) {
        std::vector<double> row(tensor->size(3));
        tensor->read({head / heads, head % heads, j}, row);
        for (double& value : row) value = std::copysign(junk, value);
        tensor->write({head / heads, head % heads, j}, row);
      }
    }
  });
}

}  // namespace

const std::vector<GeneratorInfo>& input_generators() {
  static const std::vector<GeneratorInfo> generators{
      {Generator::normal, "normal", "unit-normal Q, K and V"},
      {Generator::peaked, "peaked", "logits of a given large deviation, so that a few keys take most of the weight"},
      {Generator::outliers, "outliers", "a small share of the elements is many times larger"},
      {Generator::offset, "offset", "K and V are centred off zero"},
      {Generator::near_flat, "near-flat", "logits of a given small deviation, so that all weights are nearly equal"},
      {Generator::repeated, "repeated", "a few distinct tokens, repeated exactly or with jitter"},
      {Generator::sink, "sink", "one key scores a given number of nats above the rest"},
      {Generator::rising, "rising", "logits rise from the first key to the last, so the running maximum keeps moving"},
  };
  return generators;
}

Inputs generate_inputs(const InputSpec& spec, const Problem& pattern, const Random& random) {
  const auto source = [&](Operand operand) { return RowSource(spec, operand, pattern, random); };
  Inputs inputs{generate("q", pattern.q(), source(Operand::q)), generate("k", pattern.k(), source(Operand::k)),
                generate("v", pattern.v(), source(Operand::v))};
  if (spec.junk != 0) add_junk(inputs, spec.junk, pattern);
  return inputs;
}

Tensor generate_dout(const Problem& pattern, const Random& random) {
  const Shape& shape = pattern.shape();
  const Index tiles = pattern.mask().q_tiles();
  Tensor dout = Tensor::zeros(pattern.dtype(), shape.out_dims());
  parallel_for(shape.batch * shape.q_heads * tiles, [&](Index task) {
    const Index b = task / tiles / shape.q_heads;
    const Index h = task / tiles % shape.q_heads;
    const std::vector<bool> live = live_queries(pattern.mask(), b, h, task % tiles);
    std::vector<double> row(shape.value_dim);
    for (Index i = 0; i < std::ssize(live); ++i) {
      if (!live[i]) continue;
      const Random values = random.stream(task).stream(i);
      for (Index d = 0; d < shape.value_dim; ++d) row[d] = values.normal(d);
      dout.write({b, h, task % tiles * mask_tile + i}, row);
    }
  });
  return dout;
}

}  // namespace attnparity
