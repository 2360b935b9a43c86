// A kernel and the executor could share one misreading of a fragment layout, so the layouts here come from CuTe.

#include <algorithm>
#include <attnparity/simt.cuh>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <numeric>

#include "framework/base/core/random.hpp"
#include "tests/backends/simt/cute_layouts.hpp"

namespace attnparity {
namespace {

using testing::cute_layouts;

/// Enough instructions in one run for the executor to split it.
constexpr int run_length = 9;

/// Column-major, with small integers, so that every sum is exact.
struct Matrices {
  float a[16 * 16];
  float b[run_length][8 * 16];
  float c[run_length][16 * 8];
};

template <class T>
__global__ void multiply(Matrices* matrices) {
  const testing::CuteLayouts& layouts = cute_layouts();
  const auto pair = [](const float* matrix, const int* places, int i) {
    return simt::pack<T>(matrix[places[2 * i]], matrix[places[2 * i + 1]]);
  };
  std::uint32_t a[4];
  std::uint32_t b[2 * run_length];
  float c[4 * run_length];
  for (int i = 0; i < 4; ++i) a[i] = pair(matrices->a, layouts.a[threadIdx.x], i);
  for (int i = 0; i < 2 * run_length; ++i) b[i] = pair(matrices->b[i / 2], layouts.b[threadIdx.x], i % 2);
  for (int i = 0; i < 4 * run_length; ++i) c[i] = matrices->c[i / 4][layouts.c[threadIdx.x][i % 4]];
  simt::mma<T>(c, a, b);
  for (int i = 0; i < 4 * run_length; ++i) matrices->c[i / 4][layouts.c[threadIdx.x][i % 4]] = c[i];
}

TEST_CASE("mma has CuTe's fragment layouts") {
  Index draws = 0;
  const auto fill = [&](auto& values) {
    for (float& value : values) value = static_cast<float>(Random(1).below(draws++, 41) - 20);
  };
  Matrices matrices{};
  fill(matrices.a);
  for (auto& b : matrices.b) fill(b);
  for (auto& c : matrices.c) fill(c);
  Matrices expected = matrices;
  for (int run = 0; run < run_length; ++run) {
    for (int i = 0; i < 16 * 8; ++i) {
      for (int k = 0; k < 16; ++k) expected.c[run][i] += matrices.a[i % 16 + 16 * k] * matrices.b[run][i / 16 + 8 * k];
    }
  }

  if (GENERATE(true, false)) {
    simt::launch<multiply<simt::Bf16>>({.blocks = {1}, .threads = {32}}, &matrices);
  } else {
    simt::launch<multiply<simt::Fp16>>({.blocks = {1}, .threads = {32}}, &matrices);
  }
  for (int run = 0; run < run_length; ++run) CHECK(std::ranges::equal(matrices.c[run], expected.c[run]));
}

/// Each element holds its own place among the rows that the lanes name. Those rows lie in reverse order.
__global__ void load_places(bool transposed, std::uint32_t (*registers)[8]) {
  constexpr int elems_per_load = 32 * 8;
  std::uint16_t* row = simt::shared_memory<std::uint16_t>() + (31 - threadIdx.x) * 8;
  std::iota(row, row + 8, threadIdx.x * 8);
  std::iota(row + elems_per_load, row + elems_per_load + 8, elems_per_load + threadIdx.x * 8);
  __syncwarp();
  if (transposed) {
    simt::ldmatrix_transposed(registers[threadIdx.x], row, elems_per_load * 2);
  } else {
    simt::ldmatrix(registers[threadIdx.x], row, elems_per_load * 2);
  }
}

TEST_CASE("ldmatrix has CuTe's layouts") {
  const bool transposed = GENERATE(false, true);
  std::uint32_t registers[32][8];
  simt::launch<load_places>({.blocks = {1}, .threads = {32}, .shared_bytes = 1024}, transposed, &registers[0]);
  const auto& places = transposed ? cute_layouts().ldmatrix_transposed : cute_layouts().ldmatrix;
  Index misplaced = 0;
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 16; ++i) {
      const int element = static_cast<std::uint16_t>(registers[lane][i / 2] >> (i % 2 * 16));
      misplaced += element != places[lane][i % 8] + i / 8 * 256;
    }
  }
  CHECK(misplaced == 0);
}

}  // namespace
}  // namespace attnparity
