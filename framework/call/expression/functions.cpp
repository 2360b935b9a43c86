#include "framework/call/expression/functions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "framework/base/core/names.hpp"
#include "framework/call/mask/integers.hpp"

namespace attnparity::inline call::expression {
namespace {

using Terms = std::span<const Term>;

struct Arity {
  std::size_t least;
  std::size_t most;
};
constexpr std::size_t any_number = max_characters;

void require_arity(const Builder& builder, std::string_view name, Arity arity, std::size_t count) {
  if (count >= arity.least && count <= arity.most) return;
  std::string wanted = fmt::format("{}", arity.least);
  if (arity.most > arity.least) wanted += arity.most == any_number ? " or more" : fmt::format(" or {}", arity.most);
  builder.reject(fmt::format("'{}' takes {} argument{}, got {}", name, wanted, arity.most == 1 ? "" : "s", count));
}

struct Function {
  Arity arity;
  std::function<Term(Builder&, Terms)> build;
};

Function binary(Op op) {
  return {{2, 2}, [op](Builder& builder, Terms x) { return builder.binary(op, x[0], x[1]); }};
}

Function swapped(Op op) {
  return {{2, 2}, [op](Builder& builder, Terms x) { return builder.binary(op, x[1], x[0]); }};
}

/// With one operand, it is a sign.
Function with_sign(Op op) {
  return {{1, 2}, [op](Builder& builder, Terms x) {
            if (x.size() == 2) return builder.binary(op, x[0], x[1]);
            if (x[0].dtype == DType::boolean && x[0].origin != Term::Origin::python) {
              builder.reject("a boolean has no sign: write ~ for \"not\"");
            }
            if (is_float(x[0].dtype))
              return builder.binary(Op::multiply, x[0], builder.integer(op == Op::add ? 1 : -1));
            return builder.binary(op, builder.integer(0), x[0]);
          }};
}

Function folded(Op op) {
  return {{2, any_number}, [op](Builder& builder, Terms x) {
            Term result = x[0];
            for (const Term& next : x.subspan(1)) result = builder.binary(op, result, next);
            return result;
          }};
}

Function logical(Op op) {
  return {{2, 2}, [op](Builder& builder, Terms x) {
            const Term first = builder.convert(x[0], DType::boolean);
            return builder.binary(op, first, builder.convert(x[1], DType::boolean));
          }};
}

Function cast(DType dtype) {
  return {{1, 1}, [dtype](Builder& builder, Terms x) { return builder.convert(x[0], dtype); }};
}

Term same(Builder& /*builder*/, Terms x) { return x[0]; }
Term invert(Builder& builder, Terms x) { return builder.invert(x[0]); }
Term logical_not(Builder& builder, Terms x) { return builder.invert(builder.convert(x[0], DType::boolean)); }
Term not_equal(Builder& builder, Terms x) { return builder.invert(builder.binary(Op::equal, x[0], x[1])); }
Term absolute(Builder& builder, Terms x) { return builder.abs(x[0]); }
Term where(Builder& builder, Terms x) { return builder.select(x[0], x[1], x[2]); }
Term relu(Builder& builder, Terms x) {
  return builder.select(builder.binary(Op::less_equal, x[0], builder.integer(0)), builder.integer(0), x[0]);
}
Term clamp(Builder& builder, Terms x) {
  // At a bound its slope is 1, and that of max a half.
  if (builder.purpose() == Purpose::score && is_float(x[0].dtype)) {
    const Term raised = builder.select(builder.binary(Op::less, x[0], x[1]), x[1], x[0]);
    return builder.select(builder.binary(Op::less, x[2], raised), x[2], raised);
  }
  return builder.binary(Op::minimum, builder.binary(Op::maximum, x[0], x[1]), x[2]);
}

const std::map<std::string, Function>& functions() {
  static const std::map<std::string, Function> table{
      {"+", with_sign(Op::add)},
      {"-", with_sign(Op::subtract)},
      {"*", binary(Op::multiply)},
      {"/", binary(Op::divide)},
      {"//", binary(Op::floor_divide)},
      {"%", binary(Op::modulo)},
      {"**", binary(Op::power)},
      {"<<", binary(Op::shift_left)},
      {">>", binary(Op::shift_right)},
      {"&", binary(Op::bit_and)},
      {"|", binary(Op::bit_or)},
      {"^", binary(Op::bit_xor)},
      {"~", {{1, 1}, invert}},
      {"<", binary(Op::less)},
      {"<=", binary(Op::less_equal)},
      {">", swapped(Op::less)},
      {">=", swapped(Op::less_equal)},
      {"==", binary(Op::equal)},
      {"!=", {{2, 2}, not_equal}},
      {"()", {{1, 1}, same}},
      {"abs", {{1, 1}, absolute}},
      {"bfloat16", cast(DType::bf16)},
      {"bool", cast(DType::boolean)},
      {"byte", cast(DType::u8)},
      {"char", cast(DType::i8)},
      {"clamp", {{3, 3}, clamp}},
      {"detach", {{1, 1}, [](Builder& builder, Terms x) { return builder.detach(x[0]); }}},
      {"double", cast(DType::fp64)},
      {"float", cast(DType::fp32)},
      {"half", cast(DType::fp16)},
      {"int", cast(DType::i32)},
      {"logical_and", logical(Op::bit_and)},
      {"logical_not", {{1, 1}, logical_not}},
      {"logical_or", logical(Op::bit_or)},
      {"logical_xor", logical(Op::bit_xor)},
      {"long", cast(DType::i64)},
      {"max", folded(Op::maximum)},
      {"maximum", binary(Op::maximum)},
      {"min", folded(Op::minimum)},
      {"minimum", binary(Op::minimum)},
      {"pow", binary(Op::power)},
      {"relu", {{1, 1}, relu}},
      {"short", cast(DType::i16)},
      {"where", {{3, 3}, where}},
  };
  return table;
}

/// Presets are written in terms of how far a key lies behind the query's diagonal.
struct Preset {
  std::string_view stem;
  Arity arity;
  Term (*build)(Builder& builder, Term behind, Terms arguments);
};

Term size_argument(const Builder& builder, Term size, Index least) {
  if (is_float(size.dtype) || size.dtype == DType::boolean) {
    builder.reject(fmt::format("a number of keys must be an integer, got {}", dtype_name(size.dtype)));
  }
  if (const auto known = builder.known_integer(size); known && *known < least) {
    builder.reject(fmt::format("a number of keys must be {} or more here, got {}", least, *known));
  }
  return size;
}

Term causal(Builder& builder, Term behind, Terms) { return builder.binary(Op::less_equal, builder.integer(0), behind); }

Term sliding_window(Builder& builder, Term behind, Terms sizes) {
  if (sizes.size() == 1) {
    const Term near = builder.binary(Op::less, behind, size_argument(builder, sizes[0], 1));
    return builder.binary(Op::bit_and, near, causal(builder, behind, {}));
  }
  const Term before = builder.binary(Op::less_equal, behind, size_argument(builder, sizes[0], 0));
  const Term ahead = builder.binary(Op::subtract, builder.integer(0), behind);
  return builder.binary(Op::bit_and, before,
                        builder.binary(Op::less_equal, ahead, size_argument(builder, sizes[1], 0)));
}

Term prefix_lm(Builder& builder, Term behind, Terms sizes) {
  const Term in_prefix = builder.binary(Op::less, builder.argument(Op::key), size_argument(builder, sizes[0], 0));
  return builder.binary(Op::bit_or, in_prefix, causal(builder, behind, {}));
}

constexpr std::array presets{Preset{"causal", {0, 0}, causal}, Preset{"sliding_window", {1, 2}, sliding_window},
                             Preset{"prefix_lm", {1, 1}, prefix_lm}};
constexpr std::string_view top_left = "_top_left";
constexpr std::string_view bottom_right = "_bottom_right";

/// The key on the diagonal of query 0. Each sequence has its own.
Term first_diagonal(Builder& builder, const MaskShape& shape, Alignment alignment) {
  if (!shape.lengths || alignment == Alignment::top_left) return builder.integer(shape.diagonal(0, alignment));
  std::vector<Index> diagonals(shape.batch);
  for (Index b = 0; b < shape.batch; ++b) diagonals[b] = shape.diagonal(b, alignment);
  // No tensor of the user's can have this name.
  return builder.element("the diagonals", integer_list(diagonals), std::array{builder.argument(Op::batch)});
}

Term call_preset(Builder& builder, const MaskShape& shape, const std::string& word, Terms arguments) {
  const Preset& preset = *std::ranges::find_if(presets, [&](const Preset& one) { return word.starts_with(one.stem); });
  if (builder.purpose() == Purpose::score) builder.reject(fmt::format("'{}' belongs in a mask", word));
  require_arity(builder, word, preset.arity, arguments.size());
  if (word == preset.stem && shape.diagonals_differ()) {
    Index b = 0;
    while (shape.diagonal(b, Alignment::bottom_right) == 0) ++b;
    builder.reject(fmt::format(
        "'{0}' is ambiguous with {1} queries and {2} keys: write {0}{3} (the first query lines up with the first key, "
        "as with PyTorch's is_causal) or {0}{4} (the last with the last, as in FlashAttention and with a KV cache)",
        word, shape.queries(b), shape.keys(b), top_left, bottom_right));
  }
  const Term offset =
      first_diagonal(builder, shape, word.ends_with(bottom_right) ? Alignment::bottom_right : Alignment::top_left);
  const Term diagonal = builder.binary(Op::add, builder.argument(Op::query), offset);
  return preset.build(builder, builder.binary(Op::subtract, diagonal, builder.argument(Op::key)), arguments);
}

}  // namespace

Term call(Builder& builder, const MaskShape& shape, const std::string& name, Terms arguments) {
  if (const auto found = functions().find(name); found != functions().end()) {
    require_arity(builder, name, found->second.arity, arguments.size());
    return found->second.build(builder, arguments);
  }
  if (const auto found = std::ranges::find(elementary_functions(), name, &Elementary::name);
      found != elementary_functions().end()) {
    require_arity(builder, name, {1, 1}, arguments.size());
    return builder.apply(*found, arguments[0]);
  }
  std::vector<std::string> known = preset_words();
  if (std::ranges::count(known, name) > 0) return call_preset(builder, shape, name, arguments);
  for (const auto& [word, function] : functions()) {
    if (word[0] >= 'a' && word[0] <= 'z') known.push_back(word);
  }
  for (const Elementary& function : elementary_functions()) known.emplace_back(function.name);
  builder.reject(unknown_name_message("function", name, known));
}

std::vector<std::string> preset_words() {
  std::vector<std::string> words;
  for (const Preset& preset : presets) {
    for (const std::string_view suffix : {std::string_view(), top_left, bottom_right}) {
      words.push_back(fmt::format("{}{}", preset.stem, suffix));
    }
  }
  return words;
}

}  // namespace attnparity::inline call::expression
