// Tensor cores against plain matrix products. CuTe says which lane holds which element.

#include <cuda_bf16.h>
#include <mma.h>

#include <cute/tensor.hpp>

#include "tests/backends/ptx/nvcc/device.cuh"

namespace attnparity::testing {
namespace {

/// Element (line, k) of a matrix. Bytes take their whole range.
template <class T>
__host__ __device__ int element(int matrix, int line, int k) {
  const unsigned seed = (matrix * 64 + line) * 64 + k;
  if constexpr (sizeof(T) == 1) return static_cast<T>(mixed(seed));
  return small(seed);
}

template <class A, class B>
int product_at(int m, int n, int depth) {
  return element<int>(2, m, n) + sum_of(0, depth, [&](int k) { return element<A>(0, m, k) * element<B>(1, n, k); });
}

/// A layout's values are line + lines * k.
template <class T, class Layout, class Registers>
__device__ void fill(Registers& registers, int matrix, int lines) {
  T values[sizeof registers / sizeof(T)];
  for (int i = 0; i < sizeof registers / sizeof(T); ++i) {
    const int place = Layout{}(threadIdx.x, i);
    values[i] = T(element<T>(matrix, place % lines, place / lines));
  }
  memcpy(registers, values, sizeof registers);
}

template <class Operation>
__global__ void multiply(int* results) {
  using Traits = cute::MMA_Traits<Operation>;
  typename Operation::ARegisters a;
  typename Operation::BRegisters b;
  typename Operation::CRegisters c;
  fill<typename Traits::ValTypeA, typename Traits::ALayout>(a, 0, 16);
  fill<typename Traits::ValTypeB, typename Traits::BLayout>(b, 1, 8);
  fill<typename Traits::ValTypeC, typename Traits::CLayout>(c, 2, 16);
  constexpr auto each = cute::make_int_sequence<sizeof c / 4>{};
  cute::detail::explode(Operation::fma, c, each, a, cute::make_int_sequence<sizeof a / 4>{}, b,
                        cute::make_int_sequence<sizeof b / 4>{}, c, each);
  typename Traits::ValTypeD sums[4];
  memcpy(sums, c, sizeof c);
  for (int i = 0; i < 4; ++i) results[typename Traits::CLayout{}(threadIdx.x, i)] = static_cast<int>(sums[i]);
}

template <class Operation>
void check_mma() {
  using Traits = cute::MMA_Traits<Operation>;
  INFO(__PRETTY_FUNCTION__);
  const OnDevice<int> results{std::vector<int>(16 * 8)};
  multiply<Operation><<<1, 32>>>(results.data());
  check_each(results.fetch(), [](int i) {
    const int depth = cute::get<2>(typename Traits::Shape_MNK{});
    return product_at<typename Traits::ValTypeA, typename Traits::ValTypeB>(i % 16, i / 16, depth);
  });
}

template <class... Operations>
void check_mmas() {
  (check_mma<Operations>(), ...);
}

TEST_CASE("mma multiplies matrices that are laid out as CuTe says") {
  using namespace cute;
  check_mmas<SM80_16x8x8_F16F16F16F16_TN, SM80_16x8x16_F16F16F16F16_TN, SM80_16x8x8_F32F16F16F32_TN,
             SM80_16x8x16_F32F16F16F32_TN, SM80_16x8x8_F32BF16BF16F32_TN, SM80_16x8x16_F32BF16BF16F32_TN,
             SM80_16x8x4_F32TF32TF32F32_TN, SM80_16x8x8_F32TF32TF32F32_TN, SM80_16x8x16_S32S8S8S32_TN,
             SM80_16x8x16_S32S8U8S32_TN, SM80_16x8x16_S32U8S8S32_TN_SATURATE, SM80_16x8x16_S32U8U8S32_TN,
             SM80_16x8x32_S32S8S8S32_TN_SATURATE, SM80_16x8x32_S32S8U8S32_TN, SM80_16x8x32_S32U8S8S32_TN,
             SM80_16x8x32_S32U8U8S32_TN>();
}

/// Lane r names row 31 - r, whose element c holds 8 r + c.
template <class Operation, int Count>
__global__ void load_matrices(std::uint16_t* results) {
  __shared__ __align__(16) std::uint16_t rows[32][8];
  for (int c = 0; c < 8; ++c) rows[31 - threadIdx.x][c] = 8 * threadIdx.x + c;
  __syncwarp();
  std::uint32_t words[Count];
  cute::detail::explode(Operation::copy, reinterpret_cast<cute::uint128_t*>(rows[31 - threadIdx.x]),
                        cute::make_int_sequence<1>{}, words, cute::make_int_sequence<Count>{});
  memcpy(results + threadIdx.x * 2 * Count, words, sizeof words);
}

template <class Operation, int Count>
void check_ldmatrix() {
  INFO(__PRETTY_FUNCTION__);
  const OnDevice<std::uint16_t> results{std::vector<std::uint16_t>(64 * Count)};
  load_matrices<Operation, Count><<<1, 32>>>(results.data());
  check_each(results.fetch(), [](int i) {
    return typename cute::Copy_Traits<Operation>::DstLayout{}(i / (2 * Count), i % (2 * Count) * 16) / 16;
  });
}

TEST_CASE("ldmatrix and movmatrix give each lane the elements that CuTe says") {
  check_ldmatrix<cute::SM75_U32x1_LDSM_N, 1>();
  check_ldmatrix<cute::SM75_U32x2_LDSM_N, 2>();
  check_ldmatrix<cute::SM75_U32x4_LDSM_N, 4>();
  check_ldmatrix<cute::SM75_U16x2_LDSM_T, 1>();
  check_ldmatrix<cute::SM75_U16x4_LDSM_T, 2>();
  check_ldmatrix<cute::SM75_U16x8_LDSM_T, 4>();

  const auto moved = [] __device__(unsigned i) {
    unsigned pair = i % 32 * 0x20002 + 0x10000;
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
  };
  check_each(of_threads<unsigned>(block_threads, moved), [](int i) {
    const cute::Copy_Traits<cute::SM75_U16x2_LDSM_T>::DstLayout transposed;
    return transposed(i % 32, 0) / 16 | transposed(i % 32, 16) / 16 << 16;
  });
}

namespace wmma = nvcuda::wmma;

constexpr int side = 16;
constexpr int stride = 24;

/// A and B come from shared memory, and C from global. C is stored as A is, and D, behind it, as B is.
template <class T, class Stored, class Sum, int K, class LayoutA, class LayoutB>
__global__ void multiply_tiles(Sum* c) {
  constexpr bool a_by_row = std::is_same_v<LayoutA, wmma::row_major>;
  constexpr bool b_by_row = std::is_same_v<LayoutB, wmma::row_major>;
  __shared__ __align__(32) Stored a[side * stride], b[side * stride];
  const int line = threadIdx.x;
  for (int k = 0; k < K; ++k) {
    if (line < side) a[a_by_row ? line * stride + k : k * stride + line] = element<int>(0, line, k);
    if (line < side) b[b_by_row ? k * stride + line : line * stride + k] = element<int>(1, line, k);
  }
  for (int n = 0; n < side && line < side; ++n)
    c[a_by_row ? line * stride + n : n * stride + line] = element<int>(2, line, n);
  __syncwarp();
  wmma::fragment<wmma::matrix_a, side, side, K, T, LayoutA> of_a;
  wmma::fragment<wmma::matrix_b, side, side, K, T, LayoutB> of_b;
  wmma::fragment<wmma::accumulator, side, side, K, Sum> sum;
  wmma::load_matrix_sync(of_a, a, stride);
  wmma::load_matrix_sync(of_b, b, stride);
  wmma::load_matrix_sync(sum, c, stride, a_by_row ? wmma::mem_row_major : wmma::mem_col_major);
  wmma::mma_sync(sum, of_a, of_b, sum);
  wmma::store_matrix_sync(c + side * stride, sum, stride, b_by_row ? wmma::mem_row_major : wmma::mem_col_major);
}

template <class T, class Stored, class Sum, int K, class LayoutA, class LayoutB>
void check_wmma_layout() {
  INFO(__PRETTY_FUNCTION__);
  const OnDevice<Sum> results{std::vector<Sum>(2 * side * stride)};
  multiply_tiles<T, Stored, Sum, K, LayoutA, LayoutB><<<1, 32>>>(results.data());
  const std::vector<Sum> both = results.fetch();
  check_each(std::vector<float>(both.begin() + side * stride, both.end()), [](int i) {
    constexpr bool by_row = std::is_same_v<LayoutB, wmma::row_major>;
    const int m = by_row ? i / stride : i % stride;
    const int n = by_row ? i % stride : i / stride;
    return m < side && n < side ? product_at<int, int>(m, n, K) : 0;
  });
}

template <class T, class Stored, class Sum, int K>
void check_wmma() {
  check_wmma_layout<T, Stored, Sum, K, wmma::row_major, wmma::row_major>();
  check_wmma_layout<T, Stored, Sum, K, wmma::row_major, wmma::col_major>();
  check_wmma_layout<T, Stored, Sum, K, wmma::col_major, wmma::row_major>();
  check_wmma_layout<T, Stored, Sum, K, wmma::col_major, wmma::col_major>();
}

TEST_CASE("wmma multiplies matrices of every type and layout") {
  check_wmma<half, half, float, 16>();
  check_wmma<half, half, half, 16>();
  check_wmma<nv_bfloat16, nv_bfloat16, float, 16>();
  check_wmma<wmma::precision::tf32, float, float, 8>();
}

}  // namespace
}  // namespace attnparity::testing
