#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "framework/call/score/terms.hpp"

namespace attnparity::inline call {

struct ScoreStep;

/// One member of ScoreTerms. Validation, slicing, features, dumps, flags and Python's keywords all follow from these.
struct ScoreField {
  using Number = std::optional<double> ScoreTerms::*;
  using Array = std::optional<Tensor> ScoreTerms::*;
  using Expression = std::optional<ScoreMod> ScoreTerms::*;

  std::string_view name;  ///< As a keyword, in a dump, and as a feature.
  std::string_view noun;  ///< In a sentence.
  std::variant<Number, Array, Expression> member;
  const ScoreStep* step;       ///< Null for the sinks, which change no pair's score.
  std::string_view axes = {};  ///< Of a tensor, which broadcasts to them: some of "bhqk".
  std::string_view help = {};  ///< Of a number's flag.

  bool is_in(const ScoreTerms& terms) const;
  void remove_from(ScoreTerms& terms) const;
  /// Null where the member is of another kind.
  template <class Member>
  Member as() const {
    return std::holds_alternative<Member>(member) ? std::get<Member>(member) : nullptr;
  }
  /// Every call has the scale.
  bool is_optional() const { return as<Number>() != &ScoreTerms::scale; }
};

/// In the order in which they apply.
std::span<const ScoreField> score_fields();

/// With the defaults filled in, and the tensors broadcast to their axes. Throws InputError.
ScoreTerms resolve(ScoreTerms terms, const Shape& shape);

/// The floating-point tensors of resolved terms, by name. Each has a gradient.
std::multimap<std::string, Tensor> parameters_of(const ScoreTerms& terms);

/// The one parameter of that name. Throws InputError.
Tensor parameter_named(const ScoreTerms& terms, const std::string& name);

}  // namespace attnparity::inline call
