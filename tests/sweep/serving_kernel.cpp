#include "tests/sweep/serving_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "framework/base/numeric/rounding.hpp"

namespace attnparity::testing {
namespace {

using Row = std::vector<float>;
using Descale = ServingDesign::Descale;
constexpr Index tile_keys = 64;
constexpr float hidden_score = -std::numeric_limits<float>::infinity();

float rounded_to(double x, DType dtype) { return static_cast<float>(round_to(x, dtype)); }

float plain_dot(std::span<const float> a, std::span<const float> b, float sum) {
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

/// One query head of one sequence.
class HeadKernel {
 public:
  HeadKernel(const ServingDesign& design, const Problem& problem, Index b, Index h)
      : design_(design),
        problem_(problem),
        stored_(problem.stored()),
        dtype_(problem.dtype()),
        b_(b),
        h_(h),
        kv_head_(problem.shape().kv_head(h)),
        in_fp8_(design.fp8_weight_factor > 0 && is_fp8(stored_.q.dtype())),
        queries_(load(operand_fields[0], h, problem.shape().queries(b), 0, q_descale_)),
        keys_(load(operand_fields[1], kv_head_, problem.shape().keys(b), design.k_descale_error, k_descale_)),
        values_(load(operand_fields[2], kv_head_, problem.shape().keys(b), design.v_descale_error, v_descale_)) {
    if (!problem.dropout()) return;
    factor_ = 1 / (1 - static_cast<float>(problem.dropout()->p));
    if (design.rounds_dropout) factor_ = rounded_to(factor_, dtype_);
  }

  void forward(const Outputs& outputs) const {
    for (Index i = 0; i < std::ssize(queries_); ++i) {
      Row out(problem_.shape().value_dim);
      float top = hidden_score;
      float sum = 0;
      for (Index first = 0; first < std::ssize(keys_); first += tile_keys) add_tile(i, first, out, top, sum);
      const bool is_folded = design_.descale == Descale::folded || in_fp8_;
      const float gain = (is_folded ? v_descale_ : 1) * (design_.rounds_dropout ? 1 : factor_) /
                         (in_fp8_ ? design_.fp8_weight_factor : 1);
      for (Index c = 0; c < std::ssize(out) && sum > 0; ++c) {
        const float x = out[c] * (gain / sum);
        outputs.out.set({b_, h_, i, c}, design_.descale == Descale::on_output ? rounded_to(x, dtype_) * v_descale_ : x);
      }
      outputs.lse->set({b_, h_, i}, top + std::log(sum));
    }
  }

  /// Adds to sums in fp32.
  void backward(const Outputs& forward, const Gradients& sums) const {
    const auto add = [&](const std::optional<Tensor>& sum, Index head, Index token, float x, const Row& y) {
      float* row = sum->data<float>() + sum->offset_elems({b_, head, token});
      for (std::size_t c = 0; c < y.size(); ++c) row[c] += x * y[c];
    };
    for (Index i = 0; i < std::ssize(queries_); ++i) {
      const Row dout = row_of(problem_.dout()->sliced(0, b_, b_ + 1).sliced(1, h_, h_ + 1).sliced(2, i, i + 1));
      const float delta =
          plain_dot(dout, row_of(forward.out.sliced(0, b_, b_ + 1).sliced(1, h_, h_ + 1).sliced(2, i, i + 1)), 0);
      for (Index j = 0; j < std::ssize(keys_); ++j) {
        float slope = 1;
        const float s = score(i, j, slope);
        if (s == hidden_score) continue;
        const float p = std::exp(s - static_cast<float>(forward.lse->at({b_, h_, i})));
        const float kept = is_kept(i, j) ? factor_ : 0;
        const float ds = rounded_to(p * (kept * plain_dot(dout, values_[j], 0) - delta) * slope, dtype_) *
                         static_cast<float>(problem_.scale());
        add(sums.dq, h_, i, ds, keys_[j]);
        add(sums.dk, kv_head_, j, ds, queries_[i]);
        const float weight = rounded_to(p, dtype_) * kept;
        add(sums.dv, kv_head_, j, design_.rounds_dropout ? rounded_to(weight, dtype_) : weight, dout);
      }
    }
  }

 private:
  static Row row_of(const Tensor& view) {
    const std::vector<double> values = view.values();
    return {values.begin(), values.end()};
  }

  /// `descale` gets what is left to apply.
  std::vector<Row> load(const OperandField& field, Index head, Index count, double error, float& descale) const {
    const Storage& storage = stored_.storage;
    const Tensor& tensor = stored_.*field.tensor;
    const bool of_keys = field.tokens == Tokens::keys;
    const std::optional<Tensor>& starts = of_keys ? storage.cu_seqlens_k : storage.cu_seqlens_q;
    if (const auto& given = storage.*field.descale)
      descale = static_cast<float>(given->at({b_, kv_head_}) * (1 + error));
    if (design_.rounds_descales) descale = rounded_to(descale, dtype_);
    std::vector<Row> rows;
    std::vector<double> row(tensor.shape().back());
    for (Index token = 0; token < count; ++token) {
      if (of_keys && storage.block_table) {
        tensor.read(
            {static_cast<Index>(storage.block_table->at({b_, token / tensor.size(1)})), token % tensor.size(1), head},
            row);
      } else {
        starts ? tensor.read({static_cast<Index>(starts->at({b_})) + token, head}, row)
               : tensor.read({b_, head, token}, row);
      }
      rows.emplace_back(row.begin(), row.end());
      if (design_.descale != Descale::dequantised) continue;
      for (float& x : rows.back()) x = rounded_to(x * descale, dtype_);
    }
    if (design_.descale == Descale::dequantised) descale = 1;
    return rows;
  }

  float dot(std::span<const float> a, std::span<const float> b, float sum) const {
    if (!in_fp8_) return plain_dot(a, b, sum);
    const auto type = stored_.q.dtype() == DType::e4m3 ? simt::OperandType::e4m3 : simt::OperandType::e5m2;
    const auto instruction =
        design_.core == simt::TensorCore::h100 ? simt::MmaInstruction::wgmma : simt::MmaInstruction::mma_sync;
    return simt::tensor_core_dot(simt::model_of(design_.core, type, instruction), a, b, sum);
  }

  bool is_kept(Index i, Index j) const {
    return !problem_.dropout() || problem_.dropout()->kept->at({b_, h_, i, j}) != 0;
  }

  float score(Index i, Index j, float& slope) const {
    if (!problem_.mask().visible(b_, h_, i, j)) return hidden_score;
    float s = dot(queries_[i], keys_[j], 0) * (static_cast<float>(problem_.scale()) * q_descale_ * k_descale_);
    const ScoreTerms& terms = problem_.terms();
    if (terms.softcap) {
      const float tanh = std::tanh(s / static_cast<float>(*terms.softcap));
      s = static_cast<float>(*terms.softcap) * tanh;
      slope = 1 - tanh * tanh;
    }
    const auto distance = static_cast<float>(std::abs(i + std::ssize(keys_) - std::ssize(queries_) - j));
    return terms.alibi_slopes ? s - static_cast<float>(terms.alibi_slopes->at({b_, h_})) * distance : s;
  }

  void add_tile(Index i, Index first, Row& out, float& top, float& sum) const {
    Row weights(std::min(tile_keys, std::ssize(keys_) - first));
    float slope = 1;
    for (Index j = 0; j < std::ssize(weights); ++j) weights[j] = score(i, first + j, slope);
    const float new_top = std::max(top, std::ranges::max(weights));
    if (new_top == hidden_score) return;
    const float rescale = std::exp(top - new_top);
    top = new_top;
    sum *= rescale;
    for (Index j = 0; j < std::ssize(weights); ++j) {
      const float exact = std::exp(weights[j] - top);
      float& p = weights[j];
      p = in_fp8_ ? rounded_to(exact * design_.fp8_weight_factor, stored_.v.dtype())
                  : rounded_to(exact * (design_.descale == Descale::on_weights ? v_descale_ : 1), dtype_);
      sum += design_.sums_rounded_weights ? p : exact;
      if (design_.rounds_dropout && problem_.dropout()) p = rounded_to(p * factor_, dtype_);
      if (!is_kept(i, first + j)) p = 0;
    }
    Row channel(weights.size());
    for (std::size_t c = 0; c < out.size(); ++c) {
      for (std::size_t j = 0; j < weights.size(); ++j) channel[j] = values_[first + j][c];
      out[c] = dot(weights, channel, out[c] * rescale);
    }
  }

  const ServingDesign& design_;
  const Problem& problem_;
  const Operands& stored_;
  DType dtype_;
  Index b_;
  Index h_;
  Index kv_head_;
  bool in_fp8_;
  float q_descale_ = 1;
  float k_descale_ = 1;
  float v_descale_ = 1;
  float factor_ = 1;
  std::vector<Row> queries_;
  std::vector<Row> keys_;
  std::vector<Row> values_;
};

class ServingKernel final : public Backend {
 public:
  explicit ServingKernel(ServingDesign design) : design_(std::move(design)) {}

  std::string name() const override { return design_.name; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return {}; }
  bool has_default_profile() const override { return true; }
  Features features() const override {
    return {"softcap",     "alibi_slopes", "packed",      "paged",      "kv_lengths",
            "quantised_q", "quantised_kv", drawn_dropout, given_dropout};
  }

  Outputs run(const Problem& problem) override {
    const Shape& shape = problem.shape();
    Outputs outputs{Tensor::zeros(problem.dtype(), shape.out_dims()), Tensor::zeros(DType::fp32, shape.lse_dims())};
    for (Index head = 0; head < shape.batch * shape.q_heads; ++head)
      HeadKernel(design_, problem, head / shape.q_heads, head % shape.q_heads).forward(outputs);
    return outputs;
  }

  Gradients backward(const Problem& problem, const Outputs& forward) override {
    const Shape& shape = problem.shape();
    const auto zeros = [](const Tensor& like) { return Tensor::zeros(DType::fp32, like.shape()); };
    const Gradients sums{zeros(problem.q()), zeros(problem.k()), zeros(problem.v())};
    for (Index head = 0; head < shape.batch * shape.q_heads; ++head)
      HeadKernel(design_, problem, head / shape.q_heads, head % shape.q_heads).backward(forward, sums);
    return {sums.dq->to(problem.dtype()), sums.dk->to(problem.dtype()), sums.dv->to(problem.dtype())};
  }

 private:
  ServingDesign design_;
};

}  // namespace

std::unique_ptr<Backend> make_serving_kernel(const ServingDesign& design) {
  return std::make_unique<ServingKernel>(design);
}

std::vector<ServingDesign> honest_serving_designs() {
  return {{.name = "dequantising", .descale = Descale::dequantised},
          {.name = "rounding descales and dropout",
           .descale = Descale::dequantised,
           .rounds_descales = true,
           .rounds_dropout = true},
          {.name = "descaling its output", .descale = Descale::on_output, .sums_rounded_weights = true},
          {.name = "descaling P", .descale = Descale::on_weights},
          {.name = "folding, or fp8 as on an H100", .fp8_weight_factor = 256},
          {.name = "folding, or fp8 as on Ada", .fp8_weight_factor = 448, .core = simt::TensorCore::ada}};
}

}  // namespace attnparity::testing
