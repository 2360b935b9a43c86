#pragma once

#include <span>
#include <string>
#include <utility>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/expression/program.hpp"

namespace attnparity::inline call::expression {

/// A value in a program that is being built.
struct Term {
  /// In torch, a later origin sets the dtype of a result among values of one kind (boolean, integer or real).
  enum class Origin { python, scalar_tensor, tensor };

  int step;
  DType dtype;
  Origin origin;
};

/// Appends steps to a program, with torch's type promotion, and folds constants. Throws InputError.
class Builder {
 public:
  explicit Builder(Purpose purpose) { program_.purpose = purpose; }
  Purpose purpose() const { return program_.purpose; }

  /// Where the steps that follow stand in the source.
  void move_to(Place place) { place_ = place; }
  [[noreturn]] void reject(std::string_view cause) const { fail(place_, cause); }

  Term boolean(bool value) { return literal(DType::boolean, {Index{value}}); }
  Term integer(Index value) { return literal(DType::i64, {value}); }
  Term real(double value) { return literal(DType::fp64, {.real = value}); }
  /// `op` is batch, head, query, key or score.
  Term argument(Op op);
  /// One index for each axis; or none, for a tensor of one element.
  Term element(const std::string& name, const Tensor& tensor, std::span<const Term> indices);

  Term convert(Term term, DType dtype);
  Term detach(Term term);
  Term abs(Term term);
  Term apply(const Elementary& function, Term term);
  Term invert(Term term);
  /// Any operation with two operands.
  Term binary(Op op, Term a, Term b);
  Term select(Term condition, Term a, Term b);

  /// The value of an integer that depends on no argument.
  std::optional<Index> known_integer(Term term) const;

  Program finish(Term result) &&;

 private:
  Term literal(DType dtype, Value value);
  Term emit(Step step, std::initializer_list<Term> operands);
  DType operand_dtype(Op op, Term a, Term b) const;
  int table_of(const std::string& name, const Tensor& tensor);

  Program program_;
  Place place_;
};

}  // namespace attnparity::inline call::expression
