#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "attnparity/simt/executor.hpp"

namespace attnparity::simt {

/// How a tensor core adds products to an fp32 accumulator, after Khattak and Mikaitis, "Accurate Models of NVIDIA
/// Tensor Cores". One step aligns its exact products and the accumulator to the largest exponent E among them, cuts
/// each to a multiple of 2^(E - fraction_bits), adds them exactly, and rounds the sum toward zero.
struct TensorCoreModel {
  int products_per_step;
  int fraction_bits;
  int least_exponent;  ///< A floor on E.
};

constexpr TensorCoreModel model_of(TensorCore core) {
  return core == TensorCore::a100 ? TensorCoreModel{8, 24, -132} : TensorCoreModel{16, 25, -133};
}

/// The exponent of the type's least normal number, which its subnormals keep.
constexpr int least_exponent(OperandType type) { return type == OperandType::bf16 ? -126 : -14; }

/// One step, for any values: c + a.b, where a and b each hold products_per_step values of `type`.
float tensor_core_step(const TensorCoreModel& model, OperandType type, std::span<const float> a,
                       std::span<const float> b, float c);

inline constexpr int mma_rows = 16;
inline constexpr int mma_depth = 16;

/// C += A B, for a run of m16n8k16 instructions that share A. All three are stored by column.
struct TileProduct {
  static constexpr int most_columns = 64;

  OperandType type;
  int columns;
  alignas(64) std::uint16_t a[mma_depth][mma_rows];
  alignas(64) std::uint16_t b[most_columns][mma_depth];
  alignas(64) float c[most_columns][mma_rows];
};

/// The bits of tensor_core_step, with SIMD across the rows.
void multiply_accumulate(const TensorCoreModel& model, TileProduct& tile);

}  // namespace attnparity::simt
