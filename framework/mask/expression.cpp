#include "framework/mask/expression.hpp"

#include <algorithm>
#include <utility>

#include "framework/mask/block_mask.hpp"
#include "framework/mask/expression/compile.hpp"

namespace attnparity {
namespace {

class ExpressionRule final : public MaskRule {
 public:
  ExpressionRule(expression::Program program, std::string text)
      : program_(std::move(program)), text_(std::move(text)) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    return evaluate_pair(program_, b, h, q_idx, kv_idx);
  }
  Coverage bound(const MaskRegion& region) const override {
    return analyse_region(program_, region).value_or(Coverage::partial);
  }
  void fill(const MaskRegion& tile, TileBits& bits) const override { evaluate_tile(program_, tile, bits); }
  bool varies_by_batch() const override { return program_.steps.back().depends_on.batch; }
  bool varies_by_head() const override { return program_.steps.back().depends_on.head; }
  std::string describe() const override { return text_; }

  bool may_fault(const MaskRegion& region) const { return !analyse_region(program_, region); }

 private:
  expression::Program program_;
  std::string text_;
};

/// Without comments, and with one space for each gap.
std::string on_one_line(std::string_view source) {
  std::string line;
  const char* previous_end = nullptr;
  for (const expression::Token& token : expression::tokenize(source)) {
    if (!line.empty() && !token.text.empty() && token.text.data() != previous_end) line += ' ';
    line += token.text;
    previous_end = token.text.data() + token.text.size();
  }
  return line;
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
  const auto rule =
      std::make_shared<ExpressionRule>(compile(expression::parse(source), shape, tensors), on_one_line(source));
  Mask mask(shape, rule);
  // No tile that may hold a fault is ever settled by its bound, so the block mask visits them all, and throws the
  // first.
  if (may_fault_anywhere(mask, *rule)) block_mask(mask);
  return mask;
}

std::vector<std::string> expression_names(std::string_view source) {
  std::vector<expression::Syntax> terms = expression::parse(source);
  std::ranges::sort(terms, {}, [](const auto& term) { return std::pair(term.place.line, term.place.column); });
  const std::vector<std::string> built_in = expression::built_in_names();
  std::vector<std::string> names;
  for (const expression::Syntax& term : terms) {
    if (term.kind != expression::Syntax::Kind::name || std::ranges::count(built_in, term.text) > 0) continue;
    if (std::ranges::count(names, term.text) == 0) names.push_back(term.text);
  }
  return names;
}

}  // namespace attnparity
