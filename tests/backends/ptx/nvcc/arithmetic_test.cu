// The same expression on the machine and on the host, where CUDA's headers and libm compute it in other ways.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <limits>

#include "tests/backends/ptx/nvcc/device.cuh"

#pragma nv_diag_suppress 20208  // long double is for the host alone.

namespace attnparity::testing {
namespace {

using Bits = std::uint64_t;

/// All NaNs are one.
template <class T>
__host__ __device__ Bits bits_of(T x) {
  return x != x ? ~Bits{0} : with_bits<Bits>(x);
}
__host__ __device__ Bits bits_of(half2 x) { return bits_of(x.x) << 16 ^ bits_of(x.y); }
__host__ __device__ Bits bits_of(nv_bfloat162 x) { return bits_of(x.x) << 16 ^ bits_of(x.y); }

/// Over 65,536 threads `a` takes every value of H, and `x` is at or next to every tie of bf16, and many of fp16.
template <class H>
struct Inputs {
  __host__ __device__ explicit Inputs(unsigned i)
      : a(with_bits<H>(i)),
        b(with_bits<H>(mixed(i) % 2 == 0 ? mixed(i) >> 8 : i ^ (mixed(i) >> 8 & 0x8403))),
        x(with_bits<float>((i << 16 | (mixed(i) & 0xF000)) + mixed(i) % 3 - 1)),
        n(static_cast<long long>(mixed(i)) >> i % 64),
        m(static_cast<long long>(mixed(~i)) >> i / 64 % 64 | 2) {}

  H a, b;
  float x;
  long long n, m;
};

#define SAME(H, ...)                                                   \
  do {                                                                 \
    INFO(#__VA_ARGS__);                                                \
    const auto function = [] __host__ __device__(unsigned i) -> Bits { \
      [[maybe_unused]] const auto [a, b, x, n, m] = Inputs<H>(i);      \
      return bits_of(__VA_ARGS__);                                     \
    };                                                                 \
    check_each(of_threads<Bits>(1 << 16, function), function);         \
  } while (false)

#define SAME_OPERATIONS(H, H2)                  \
  SAME(H, __hadd(a, b));                        \
  SAME(H, __hsub(a, b));                        \
  SAME(H, __hmul(a, b));                        \
  SAME(H, __hadd_sat(a, b) + H(0.0F));          \
  SAME(H, H2(__hneg(a), __habs(a)));            \
  SAME(H, H2(__hmax(a, b), __hmin_nan(a, b)));  \
  SAME(H, __hadd2(H2(a, b), H2(b, b)));         \
  SAME(H, __hmul2(H2(a, b), H2(b, b)));         \
  SAME(H, __hmin2(H2(a, b), H2(b, __hneg(b)))); \
  SAME(H, __hlt2(H2(a, b), H2(b, a)));          \
  SAME(H, __hgeu2_mask(H2(a, b), H2(b, a)));    \
  SAME(H, __heq(a, b) + 2 * __hne(a, b) + 4 * __hle(a, b) + 8 * __hgtu(a, b) + 16 * __hisnan(a) + 32 * __hisinf(a))

TEST_CASE("fp16 arithmetic and conversions give what cuda_fp16.h computes on the host") {
  SAME_OPERATIONS(half, half2);
  SAME(half, __half2float(a));
  SAME(half, half2(__float2half_rn(x), __float2half_rz(x)));
  SAME(half, half2(__float2half_rd(x), __float2half_ru(x)));
  SAME(half, __floats2half2_rn(x, -3 * x));
  SAME(half, __double2half(x * (1 + 0x1p-40)));
  SAME(half, half2(__int2half_rn(n), __int2half_rd(n)));
  SAME(half, half2(__ull2half_rz(n), __ll2half_ru(n)));
  SAME(half, __half2int_rz(a));
  SAME(half, __half2ushort_rz(a));
  SAME(half, __half2char_rz(a));
  SAME(half, __half2ll_rz(a));
  SAME(half, __half2ull_rz(a));
}

TEST_CASE("bf16 arithmetic and conversions give what cuda_bf16.h computes on the host") {
  SAME_OPERATIONS(nv_bfloat16, nv_bfloat162);
  SAME(nv_bfloat16, __bfloat162float(a));
  SAME(nv_bfloat16, nv_bfloat162(__float2bfloat16_rn(x), __float2bfloat16_rz(x)));
  SAME(nv_bfloat16, nv_bfloat162(__float2bfloat16_rd(x), __float2bfloat16_ru(x)));
  SAME(nv_bfloat16, __floats2bfloat162_rn(x, -3 * x));
  SAME(nv_bfloat16, __double2bfloat16(x * (1 + 0x1p-40)));
  SAME(nv_bfloat16, nv_bfloat162(__int2bfloat16_rn(n), __ll2bfloat16_rn(n)));
  SAME(nv_bfloat16, __bfloat162int_rz(a));
  SAME(nv_bfloat16, __bfloat162ull_rz(a));
}

TEST_CASE("fp8 conversions give what cuda_fp8.h computes on the host") {
  SAME(half, __nv_fp8_e4m3(x).__x | __nv_fp8_e5m2(a).__x << 8);
  SAME(half, half2(half(with_bits<__nv_fp8_e4m3>(a)), half(with_bits<__nv_fp8_e5m2>(a))));
}

TEST_CASE("integers of every width give what the host computes") {
  SAME(half, m == -1 ? 0 : n / m ^ n % m * 3);
  SAME(half, Bits(n) / Bits(m) ^ Bits(n) % Bits(m) * 3);
  SAME(half, int(n) / 7 + unsigned(n) % 1000 + short(n) / short(m) + static_cast<signed char>(n) % 5);
  SAME(half, Bits(__int128_t{n} * m * 12345 + (__int128_t{m} << (n & 63)) >> 40));
  SAME(half, Bits((__uint128_t(Bits(n)) << 50) / Bits(m)));
}

/// In units of the last place of the exact result.
template <class T, class Exact>
long double worst_error(const std::vector<T>& results, const Exact& exact) {
  constexpr int digits = std::numeric_limits<T>::digits;
  long double worst = 0;
  for (unsigned i = 0; i < results.size(); ++i) {
    const long double wanted = exact(Inputs<half>(i * 4).x);
    if (results[i] == T(wanted) || (std::isnan(wanted) && std::isnan(results[i]))) continue;
    const int exponent = std::max(std::ilogb(wanted) + 1, std::numeric_limits<T>::min_exponent);
    const long double error = std::ldexp(std::abs(results[i] - wanted), digits - exponent);
    worst = std::max(worst, std::isnan(error) ? INFINITY : error);
  }
  return worst;
}

#define WITHIN(ulps, T, ...)                                             \
  do {                                                                   \
    INFO(#T " " #__VA_ARGS__);                                           \
    const auto function = [] __device__(unsigned i) -> T {               \
      const T x = Inputs<half>(i * 4).x;                                 \
      return __VA_ARGS__;                                                \
    };                                                                   \
    const auto exact = [](long double x) { return __VA_ARGS__; };        \
    CHECK(worst_error(of_threads<T>(1 << 14, function), exact) <= ulps); \
  } while (false)

TEST_CASE("libdevice stays within the errors that CUDA's programming guide states, against libm") {
  WITHIN(2.5, float, std::exp(x));
  WITHIN(2.5, float, std::exp2(x));
  WITHIN(1.5, float, std::expm1(x));
  WITHIN(1.5, float, std::log(x));
  WITHIN(1.5, float, std::log2(x));
  WITHIN(1.5, float, std::log1p(x));
  WITHIN(2.5, float, std::tanh(x));
  WITHIN(2.5, float, std::sin(x));
  WITHIN(2.5, float, std::cos(x));
  WITHIN(2.5, float, std::erf(x));
  WITHIN(2.5, float, std::atan(x));
  WITHIN(4.5, float, std::pow(x, decltype(x){1.25}));
  WITHIN(0, float, std::fmod(x, decltype(x){2.75}));
  WITHIN(0, float, std::round(x));
  WITHIN(1.5, double, std::exp(x));
  WITHIN(1.5, double, std::log(x));
  WITHIN(1.5, double, std::tanh(x));
  WITHIN(2.5, double, std::sin(x));
  WITHIN(1.5, double, std::cbrt(x));
  WITHIN(2.5, double, std::pow(x, decltype(x){1.25}));
}

}  // namespace
}  // namespace attnparity::testing
