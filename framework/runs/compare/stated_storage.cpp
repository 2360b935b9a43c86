#include "framework/runs/compare/stated_storage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/numeric/rounding.hpp"
#include "framework/call/dump/visible_pairs.hpp"
#include "framework/call/storage/padding.hpp"

namespace attnparity::inline runs {
namespace {

std::optional<std::string> dropout_difference(const Problem& a, const Problem& b) {
  const Dropout x = a.dropout().value_or(Dropout{});
  const Dropout y = b.dropout().value_or(Dropout{});
  if (std::abs(x.p - y.p) > fp32_format.epsilon * x.p)
    return fmt::format("dropout_p is {:.8g} in the first and {:.8g} in the second", x.p, y.p);
  const auto is_alike = [&](Index sequence, Index h, Index i, Index j) {
    return j >= b.shape().kv_len || !b.mask().visible(sequence, h, i, j) ||
           (x.kept->at({sequence, h, i, j}) == 0) == (y.kept->at({sequence, h, i, j}) == 0);
  };
  if (!x.kept || !y.kept || holds_where_visible(a.mask(), {.each_head = true, .each_query = true}, is_alike))
    return std::nullopt;
  return "dropout keeps other weights";
}

/// Whether the tokens in use are stored as the same numbers.
bool have_same_codes(const Problem& a, const Problem& b, const OperandField& field) {
  const Tensor x = padded(a.resolved(), field.tokens, a.stored().*field.tensor);
  const Tensor y = padded(b.resolved(), field.tokens, b.stored().*field.tensor);
  for (Index i = 0; i < x.size(0); ++i) {
    const auto in_use = [&](const Tensor& codes, const Shape& shape) {
      return codes.sliced(0, i, i + 1).sliced(2, 0, field.tokens == Tokens::keys ? shape.keys(i) : shape.queries(i));
    };
    if (!bit_identical(in_use(x, a.shape()), in_use(y, b.shape()))) return false;
  }
  return true;
}

}  // namespace

std::optional<std::pair<std::string, std::string>> stated_storage_difference(const Problem& a, const Problem& b) {
  if (const auto words = dropout_difference(a, b)) return {{"mask", *words}};
  const Shape& shape = a.shape();
  if (shape.kv_heads != b.shape().kv_heads) return std::nullopt;
  // A descale that is taken from the largest value has that value's rounding.
  const double limit =
      std::max({float_format(a.dtype()).epsilon, float_format(b.dtype()).epsilon, float_format(DType::fp16).epsilon});
  std::array<std::optional<bool>, 3> is_same;
  const auto same_codes = [&](std::size_t i) {
    if (!is_same[i]) is_same[i] = have_same_codes(a, b, operand_fields[i]);
    return *is_same[i];
  };
  for (Index place = 0; place < shape.batch * shape.kv_heads; ++place) {
    const Index sequence = place / shape.kv_heads;
    const Index h = place % shape.kv_heads;
    if (shape.queries(sequence) == 0 || shape.keys(sequence) == 0) continue;
    const auto descale = [&](const Problem& call, std::size_t i) {
      const std::optional<Tensor>& descales = call.stored().storage.*operand_fields[i].descale;
      return descales ? descales->at({sequence, h}) : 1.0;
    };
    const auto ratio = [&](std::size_t i) { return descale(b, i) / descale(a, i); };
    // Those of Q and K may make up for one another, or for the scale.
    const bool scores_differ = std::abs(ratio(0) * ratio(1) * b.scale() / a.scale() - 1) > limit;
    for (std::size_t i = 0; i < operand_fields.size(); ++i) {
      if (std::abs(ratio(i) - 1) <= limit ||
          !(i == 2 ? same_codes(2) : scores_differ && same_codes(0) && same_codes(1)))
        continue;
      return {
          {std::string(operand_fields[i].name),
           fmt::format("{}_descale[{}, {}] is {:.6g} in the first and {:.6g} in the second, for the same stored values",
                       operand_fields[i].name, sequence, h, descale(a, i), descale(b, i))}};
    }
  }
  return std::nullopt;
}

}  // namespace attnparity::inline runs
