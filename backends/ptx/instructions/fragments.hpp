#pragma once

// From the registers of a warp to the tensor-core model's tiles, and back.

#include <array>

#include "backends/ptx/program.hpp"
#include "backends/simt/tensor_core.hpp"

namespace attnparity::ptx {

/// The registers of one mma. D may be any of the others.
struct Fragments {
  std::array<Row*, 4> d;
  std::array<const Row*, 4> a;
  std::array<const Row*, 2> b;
  std::array<const Row*, 4> c;
};

void multiply_fragments(const simt::TensorCoreModel& model, simt::OperandType type, const Fragments& fragments);

/// Of the 8 by 8 matrix of 16-bit values that the row holds.
void transpose_halves(Row& row);

}  // namespace attnparity::ptx
