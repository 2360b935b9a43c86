#include "framework/call/expression/compile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "framework/base/core/names.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/expression/builder.hpp"
#include "framework/call/expression/functions.hpp"

namespace attnparity::inline call::expression {
namespace {

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> options) {
  return std::ranges::count(options, text) > 0;
}

int base_of(std::string_view number) {
  const std::string_view prefix = number.substr(0, 2);
  if (is_one_of(prefix, {"0x", "0X"})) return 16;
  if (is_one_of(prefix, {"0o", "0O"})) return 8;
  return is_one_of(prefix, {"0b", "0B"}) ? 2 : 10;
}

class Compiler {
 public:
  Compiler(Purpose purpose, const std::vector<Syntax>& syntax, const MaskShape& shape,
           const std::map<std::string, Tensor>& tensors)
      : syntax_(syntax), shape_(shape), tensors_(tensors), builder_(purpose) {}

  Program run() && {
    for (const Syntax& term : syntax_) {
      builder_.move_to(term.place);
      terms_.push_back(translate(term));
    }
    const Term result = terms_.back();
    if (builder_.purpose() == Purpose::score) {
      if (result.dtype == DType::boolean) builder_.reject("the result must be a score, got a boolean: that is a mask");
      return std::move(builder_).finish(is_float(result.dtype) ? result : builder_.convert(result, DType::fp32));
    }
    if (result.dtype != DType::boolean) {
      builder_.reject(
          fmt::format("the result must be boolean, got {}: compare numbers, as in x != 0", dtype_name(result.dtype)));
    }
    return std::move(builder_).finish(result);
  }

 private:
  Term translate(const Syntax& term) {
    if (term.kind == Syntax::Kind::number) return number(term.text);
    std::vector<Term> arguments;
    arguments.reserve(term.arguments.size());
    for (const int argument : term.arguments) arguments.push_back(terms_[argument]);
    if (term.kind == Syntax::Kind::name) return name(term.text, arguments);
    if (is_one_of(term.text, {"<", "<=", ">", ">=", "==", "!="})) reject_missing_parentheses(term);
    return call(builder_, shape_, term.text, arguments);
  }

  Term number(const std::string& text) {
    if (text[0] == '"' || text[0] == '\'') return builder_.real(text[1] == '-' ? -infinity : infinity);
    std::string digits = text;
    std::erase(digits, '_');
    const int base = base_of(digits);
    const char* first = digits.data() + (base == 10 ? 0 : 2);
    const char* last = digits.data() + digits.size();
    const bool is_real = base == 10 && digits.find_first_of(".eE") != std::string::npos;
    Index integer = 0;
    double real = 0;
    const auto [end, error] =
        is_real ? std::from_chars(first, last, real) : std::from_chars(first, last, integer, base);
    if (error == std::errc::result_out_of_range) builder_.reject(fmt::format("{} does not fit in 64 bits", text));
    if (error != std::errc() || end != last) builder_.reject(fmt::format("'{}' is not a number", text));
    return is_real ? builder_.real(real) : builder_.integer(integer);
  }

  Term name(const std::string& text, std::span<const Term> indices) {
    std::vector<std::string> known = built_in_names(builder_.purpose());
    if (std::ranges::count(known, text) > 0) {
      if (!indices.empty()) builder_.reject(fmt::format("'{}' is not a tensor, and cannot be indexed", text));
      return built_in(text);
    }
    if (const auto found = tensors_.find(text); found != tensors_.end()) {
      return builder_.element(text, found->second, indices);
    }
    for (const std::string& word : preset_words()) {
      if (!word.starts_with(text + "_")) continue;
      builder_.reject(fmt::format("unknown name '{}': presets are written with underscores, as in {}", text, word));
    }
    for (const auto& [tensor_name, tensor] : tensors_) known.push_back(tensor_name);
    builder_.reject(unknown_name_message("name", text, known));
  }

  Term built_in(const std::string& text) {
    if (text == "b") return builder_.argument(Op::batch);
    if (text == "h") return builder_.argument(Op::head);
    if (text == "q_idx") return builder_.argument(Op::query);
    if (text == "kv_idx") return builder_.argument(Op::key);
    if (text == "score") return builder_.argument(Op::score);
    if (text.ends_with("inf")) return builder_.real(infinity);
    if (text == "q_len") return builder_.integer(shape_.q_len);
    if (text == "kv_len") return builder_.integer(shape_.kv_len);
    if (text == "True" || text == "False") return builder_.boolean(text == "True");
    return call(builder_, shape_, text, {});
  }

  /// Python reads `q_idx >= kv_idx & keep[kv_idx]` as `q_idx >= (kv_idx & keep[kv_idx])`, and torch computes that
  /// without complaint. A bare & | ^ of a number and a boolean, beside a comparison, is all but certainly this slip.
  void reject_missing_parentheses(const Syntax& comparison) const {
    const auto is_boolean = [&](int term) { return terms_[term].dtype == DType::boolean; };
    for (std::vector<int> pending = comparison.arguments; !pending.empty();) {
      const Syntax& side = syntax_[pending.back()];
      pending.pop_back();
      if (side.parenthesised || !is_one_of(side.text, {"&", "|", "^"})) continue;
      if (is_boolean(side.arguments[0]) != is_boolean(side.arguments[1])) {
        fail(side.place, fmt::format("'{0}' binds tighter than '{1}', so here it joins a number and a boolean. Put the "
                                     "comparison in parentheses: (x {1} y) {0} z",
                                     side.text, comparison.text));
      }
      pending.insert(pending.end(), side.arguments.begin(), side.arguments.end());
    }
  }

  const std::vector<Syntax>& syntax_;
  MaskShape shape_;
  const std::map<std::string, Tensor>& tensors_;
  Builder builder_;
  std::vector<Term> terms_;  ///< One for each of `syntax_` so far.
};

}  // namespace

std::vector<std::string> built_in_names(Purpose purpose) {
  std::vector<std::string> names{"b",    "h",     "q_idx", "kv_idx",   "q_len",    "kv_len",
                                 "True", "False", "inf",   "math.inf", "torch.inf"};
  if (purpose == Purpose::score) names.emplace_back("score");
  for (std::string& word : preset_words()) names.push_back(std::move(word));
  return names;
}

std::vector<std::string> tensor_names(Purpose purpose, std::string_view source) {
  std::vector<Syntax> terms = parse(source);
  std::ranges::sort(terms, {}, [](const auto& term) { return std::pair(term.place.line, term.place.column); });
  const std::vector<std::string> built_in = built_in_names(purpose);
  std::vector<std::string> names;
  for (const Syntax& term : terms) {
    if (term.kind != Syntax::Kind::name || std::ranges::count(built_in, term.text) > 0) continue;
    if (std::ranges::count(names, term.text) == 0) names.push_back(term.text);
  }
  return names;
}

std::vector<std::string> presets_in(std::string_view source) {
  const std::vector<Syntax> terms = parse(source);
  std::vector<std::string> words = preset_words();
  std::erase_if(words, [&](const std::string& word) { return std::ranges::count(terms, word, &Syntax::text) == 0; });
  return words;
}

std::string on_one_line(std::string_view source) {
  std::string line;
  const char* previous_end = nullptr;
  for (const Token& token : tokenize(source)) {
    if (!line.empty() && !token.text.empty() && token.text.data() != previous_end) line += ' ';
    line += token.text;
    previous_end = token.text.data() + token.text.size();
  }
  return line;
}

Program compile(Purpose purpose, const std::vector<Syntax>& terms, const MaskShape& shape,
                const std::map<std::string, Tensor>& tensors) {
  return Compiler(purpose, terms, shape, tensors).run();
}

}  // namespace attnparity::inline call::expression
