#pragma once

// Tensor cores. A lane holds parts of row `lane / 4` of A and C and of that column of B, and `lane % 4` says which.

#include <span>

#include "backends/ptx/decode/form.hpp"

namespace attnparity::ptx {

/// D = A B + C, for 16 rows and 8 columns. A has four registers and B two: 16 products of 16 bits, or 8 of tf32. C and
/// D have four of fp32, or two of fp16 pairs.
struct Product {
  simt::OperandType type;
  std::span<const RowIndex> d;
  std::span<const RowIndex> a;
  std::span<const RowIndex> b;
  std::span<const RowIndex> c;
};
void emit_product(Builder& builder, const Product& product);

/// Throws Lacking for a type that no fp32 product takes.
simt::OperandType operand_type(Type type);

/// The 32-bit registers of a list.
std::vector<RowIndex> rows_to_read(Form& form, std::size_t index, std::size_t count);
std::vector<RowIndex> rows_to_write(Form& form, std::size_t index, std::size_t count);

}  // namespace attnparity::ptx
