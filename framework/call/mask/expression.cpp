#include "framework/call/mask/expression.hpp"

#include <algorithm>
#include <utility>

#include "framework/call/expression/compile.hpp"
#include "framework/call/mask/block_mask.hpp"

namespace attnparity::inline call {
namespace {

class ExpressionRule final : public MaskRule {
 public:
  ExpressionRule(expression::Program program, MaskTraits traits, std::string text)
      : program_(std::move(program)), traits_(traits), text_(std::move(text)) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    return evaluate_pair(program_, b, h, q_idx, kv_idx);
  }
  Coverage bound(const MaskRegion& region) const override {
    return analyse_region(program_, region).value_or(Coverage::partial);
  }
  void fill(const MaskRegion& tile, TileBits& bits) const override { evaluate_tile(program_, tile, bits); }
  bool varies_by_batch() const override { return program_.steps.back().depends_on.batch; }
  bool varies_by_head() const override { return program_.steps.back().depends_on.head; }
  MaskTraits traits() const override { return traits_; }
  std::string describe() const override { return text_; }

  bool may_fault(const MaskRegion& region) const { return !analyse_region(program_, region); }

 private:
  expression::Program program_;
  MaskTraits traits_;
  std::string text_;
};

MaskTraits traits_of(const std::vector<expression::Syntax>& terms) {
  const auto uses = [&](std::string_view stem) {
    return std::ranges::any_of(terms, [&](const expression::Syntax& term) { return term.text.starts_with(stem); });
  };
  return {uses("causal") || uses("sliding_window"), uses("sliding_window"), uses("&")};
}

bool may_fault_anywhere(const Mask& mask, const ExpressionRule& rule) {
  const MaskShape& shape = mask.shape();
  if (shape.q_len == 0 || shape.kv_len == 0) return false;
  for (Index b = 0; b < mask.distinct_batches(); ++b) {
    for (Index h = 0; h < mask.distinct_heads(); ++h) {
      if (rule.may_fault({b, h, 0, shape.q_len, 0, shape.kv_len})) return true;
    }
  }
  return false;
}

}  // namespace

Mask expression_mask(const MaskShape& shape, std::string_view source, const std::map<std::string, Tensor>& tensors) {
  const std::vector<expression::Syntax> terms = expression::parse(source);
  const auto rule = std::make_shared<ExpressionRule>(compile(expression::Purpose::mask, terms, shape, tensors),
                                                     traits_of(terms), expression::on_one_line(source));
  Mask mask(shape, rule);
  // No tile that may hold a fault is ever settled by its bound, so the block mask visits them all, and throws the
  // first.
  if (may_fault_anywhere(mask, *rule)) block_mask(mask);
  return mask;
}

}  // namespace attnparity::inline call
