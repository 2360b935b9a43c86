#include "framework/base/tensor/row_products.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "framework/base/core/interruption.hpp"
#include "framework/base/linalg/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "framework/base/tensor/row_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, once for each target.
#include "framework/base/linalg/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attnparity::inline base::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class D, class Stored>
HWY_INLINE hn::Vec<D> load_as(D d, const Stored* first) {
  if constexpr (std::is_same_v<Stored, hn::TFromD<D>>) {
    return hn::LoadU(d, first);
  } else if constexpr (sizeof(Stored) * 2 == sizeof(hn::TFromD<D>)) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Stored, D>(), first));
  } else {
    return hn::PromoteTo(d, load_as(hn::Rebind<float, D>(), first));
  }
}

HWY_INLINE void with_stored(const Tensor& head, auto visit) {
  const auto as = [&]<class Stored>(Stored) HWY_ATTR { visit(reinterpret_cast<const Stored*>(head.bytes())); };
  if (head.dtype() == DType::bf16) return as(hwy::bfloat16_t{});
  if (head.dtype() == DType::fp16) return as(hwy::float16_t{});
  head.dtype() == DType::fp32 ? as(float{}) : as(double{});
}

/// Over as many pairs of vectors as fit from `channel` on, which it moves past them.
template <class D, class Stored>
HWY_INLINE auto dot_from(D d, Index& channel, const Stored* row, std::span<const double> x) {
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  for (; channel + 2 * lanes <= std::ssize(x); channel += 2 * lanes) {
    even = hn::MulAdd(load_as(d, row + channel), hn::LoadU(d, &x[channel]), even);
    odd = hn::MulAdd(load_as(d, row + channel + lanes), hn::LoadU(d, &x[channel + lanes]), odd);
  }
  return hn::Add(even, odd);
}

/// Some rows and their weights.
template <class T, class Stored>
struct Terms {
  static constexpr Index most = 128;
  std::array<const Stored*, most> rows;
  std::array<T, most> weights;
  Index count;
};

/// For as many groups of `Vectors` vectors as fit from `channel` on. Returns the first channel left.
template <int Vectors, class D, class T, class Stored>
Index add_terms(D d, Index channel, const Terms<T, Stored>& terms, std::span<double> sum) {
  const auto lanes = static_cast<Index>(hn::Lanes(d));
  for (; channel + Vectors * lanes <= std::ssize(sum); channel += Vectors * lanes) {
    hn::Vec<D> sums[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) sums[j] = hn::Zero(d);
    for (Index k = 0; k < terms.count; ++k) {
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j)
        sums[j] = hn::MulAdd(hn::Set(d, terms.weights[k]), load_as(d, terms.rows[k] + channel + j * lanes), sums[j]);
    }
    T part[Vectors * hn::MaxLanes(d)];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) hn::StoreU(sums[j], d, part + j * lanes);
    for (Index c = 0; c < Vectors * lanes; ++c) sum[channel + c] += part[c];
  }
  return channel;
}

template <class T, class Stored>
void sum_in(const Stored* rows, Index stride_elems, std::span<const double> weights, std::span<double> sum) {
  const double least = std::is_same_v<T, float> ? 0x1p-80 : 0;
  const hn::CappedTag<T, 16> d;
  Terms<T, Stored> terms;  // NOLINT(*-member-init)
  for (Index first = 0; first < std::ssize(weights); first += terms.most) {
    Index count = 0;
    for (Index j = first; j < std::min(first + terms.most, std::ssize(weights)); ++j) {
      terms.rows[count] = rows + j * stride_elems;
      terms.weights[count] = static_cast<T>(weights[j]);
      count += std::abs(weights[j]) <= least ? 0 : 1;
    }
    terms.count = count;
    const Index channel = add_terms<2>(d, add_terms<8>(d, 0, terms, sum), terms, sum);
    add_terms<1>(hn::CappedTag<T, 1>(), channel, terms, sum);
  }
}

}  // namespace

void dot_rows(const Tensor& head, std::span<const double> x, std::span<double> dots) {
  const Index stride_elems = head.stride(2);
  with_stored(head, [&](const auto* rows) HWY_ATTR {
    const hn::CappedTag<double, 1> one;
    for (Index j = 0; j < std::ssize(dots); ++j, rows += stride_elems) {
      Index channel = 0;
      dots[j] = doubles::HWY_NAMESPACE::total(dot_from(doubles::HWY_NAMESPACE::d, channel, rows, x));
      for (; channel < std::ssize(x); ++channel) dots[j] += hn::GetLane(load_as(one, rows + channel)) * x[channel];
    }
  });
}

void sum_rows(const Tensor& head, Index first, std::span<const double> weights, std::span<double> sum, bool in_fp32) {
  with_stored(head, [&]<class Stored>(const Stored* rows) HWY_ATTR {
    rows += first * head.stride(2);
    if constexpr (sizeof(Stored) <= sizeof(float)) {
      if (in_fp32) return sum_in<float>(rows, head.stride(2), weights, sum);
    }
    sum_in<double>(rows, head.stride(2), weights, sum);
  });
}

}  // namespace attnparity::inline base::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attnparity::inline base {

HWY_EXPORT(dot_rows);
HWY_EXPORT(sum_rows);

void dot_rows(const Tensor& head, std::span<const double> x, std::span<double> dots) {
  throw_if_interrupted();
  HWY_DYNAMIC_DISPATCH(dot_rows)(head, x, dots);
}

void sum_rows(const Tensor& head, Index first, std::span<const double> weights, std::span<double> sum, bool in_fp32) {
  throw_if_interrupted();
  std::ranges::fill(sum, 0);
  HWY_DYNAMIC_DISPATCH(sum_rows)(head, first, weights, sum, in_fp32);
}

}  // namespace attnparity::inline base
#endif
