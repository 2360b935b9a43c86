#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "attnparity/simt/executor.hpp"

namespace attnparity::simt {

/// Every GPU has mma.sync; only an H100 has wgmma, and only a B200 has tcgen05.
enum class MmaInstruction { mma_sync, wgmma, tcgen05 };

/// How a tensor core adds products to an fp32 accumulator, after Khattak and Mikaitis, "Accurate Models of NVIDIA
/// Tensor Cores". One step aligns its N exact products and the accumulator to the largest exponent E among them, cuts
/// each to a multiple of 2^(E - F), adds them exactly, and cuts the sum toward zero to W fraction bits.
struct TensorCoreModel {
  int products_per_step;       ///< N
  int fraction_bits;           ///< F
  int sum_fraction_bits;       ///< W, at most fp32's 23.
  int least_exponent;          ///< A floor on E.
  int least_operand_exponent;  ///< Of the operands' least normal number. Their subnormals keep it.
  /// The operands are widened to fp16, and an instruction is two steps that start from zero: products 0, 1, 4, 5, ...,
  /// then 2, 3, 6, 7, .... The accumulator is added last, rounded to nearest.
  bool widens_to_fp16 = false;
  /// The accumulator is fp16, and each step rounds its sum to the nearest one. model_of() leaves this to the caller.
  bool sums_in_fp16 = false;
};

/// Throws InputError if the GPU lacks the type or the instruction. docs/internals/kernels.md says which of these
/// models are checked against hardware.
TensorCoreModel model_of(TensorCore core, OperandType type, MmaInstruction instruction = MmaInstruction::mma_sync);

/// c + a.b, as a chain of instructions on one accumulator gives it; the last is padded with zeros. a and b have any
/// one length, and hold values that the model's operand type represents exactly: nothing here rounds them.
float tensor_core_dot(const TensorCoreModel& model, std::span<const float> a, std::span<const float> b, float c);

inline constexpr int mma_rows = 16;
inline constexpr int mma_depth = 16;

/// C += A B, for a run of m16n8k16 instructions that share A. All three are stored by column.
struct TileProduct {
  static constexpr int most_columns = 64;

  OperandType type;  ///< bf16 or fp16.
  int columns;
  alignas(64) std::uint16_t a[mma_depth][mma_rows];
  alignas(64) std::uint16_t b[most_columns][mma_depth];
  alignas(64) float c[most_columns][mma_rows];
};

/// The bits of tensor_core_dot, with SIMD across the rows. `model` is one for the tile's type.
void multiply_accumulate(const TensorCoreModel& model, TileProduct& tile);

/// The same for one m16n8k8 of tf32, which ignores the low 13 bits of A and B.
struct Tf32Product {
  static constexpr int depth = 8;
  static constexpr int columns = 8;

  alignas(64) std::uint32_t a[depth][mma_rows];
  alignas(64) std::uint32_t b[columns][depth];
  alignas(64) float c[columns][mma_rows];
};
void multiply_accumulate(const TensorCoreModel& model, Tf32Product& tile);

}  // namespace attnparity::simt
