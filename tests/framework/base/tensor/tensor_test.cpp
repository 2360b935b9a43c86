#include "framework/base/tensor/tensor.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstdint>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/judge/mismatch.hpp"

namespace attnparity {
namespace {

using Catch::Matchers::ContainsSubstring;
using Values = std::vector<double>;

Tensor row(const Values& values, DType dtype = DType::fp64) {
  return Tensor::from_values(dtype, {std::ssize(values)}, values);
}

Tensor two_by_three(DType dtype = DType::fp32) { return row({0, 1, 2, 3, 4, 5}, dtype).reshaped({2, 3}); }

TEST_CASE("views of every dtype read the right elements") {
  using enum DType;
  const Tensor tensor = two_by_three(GENERATE(u8, i8, i16, i32, i64, fp16, bf16, fp32, fp64));
  CHECK(tensor.at({1, 2}) == 5);
  CHECK(tensor.permuted({1, 0}).values() == Values{0, 3, 1, 4, 2, 5});
  CHECK(tensor.permuted({1, 0}).reshaped({6}).values() == Values{0, 3, 1, 4, 2, 5});
  CHECK(tensor.sliced(1, 0, 3, 2).values() == Values{0, 2, 3, 5});
  CHECK(tensor.sliced(1, 1, 2).broadcast_to({2, 2, 2}).values() == Values{1, 1, 4, 4, 1, 1, 4, 4});
  CHECK(tensor.to(boolean).values() == Values{0, 1, 1, 1, 1, 1});
}

TEST_CASE("views share memory and keep it alive, and a clone does not share it") {
  const Tensor tensor = two_by_three();
  const Tensor copy = tensor.clone();
  tensor.permuted({1, 0}).write({2}, Values{20, 50});
  tensor.unsqueezed(0).set({0, 1, 0}, 30);
  CHECK(tensor.values() == Values{0, 1, 20, 30, 4, 50});
  CHECK(copy.values() == Values{0, 1, 2, 3, 4, 5});
  CHECK(tensor.contiguous().bytes() == tensor.bytes());
  CHECK(tensor.to(DType::fp32).bytes() == tensor.bytes());
  const Tensor orphan = two_by_three().sliced(0, 1, 2);
  CHECK(orphan.values() == Values{3, 4, 5});
}

TEST_CASE("strides may be negative or zero") {
  const Tensor tensor = two_by_three();
  const Tensor flipped(nullptr, tensor.data<float>() + 2, DType::fp32, {2, 3}, {3, -1});
  CHECK(flipped.values() == Values{2, 1, 0, 5, 4, 3});
  CHECK(flipped.clone().values() == flipped.values());
  CHECK(!flipped.is_contiguous());
  CHECK((flipped.extent().begin_elems == -2 && flipped.extent().end_elems == 4));
  const Tensor expanded = tensor.unsqueezed(1).broadcast_to({4, 2, 5, 3});
  CHECK(!expanded.is_contiguous());
  CHECK(expanded.unbroadcast().shape() == Dims{1, 2, 1, 3});
  CHECK(expanded.unbroadcast().is_contiguous());
}

TEST_CASE("one row is filled from another, whatever their strides") {
  const Tensor target = Tensor::zeros(DType::fp32, {2, 2});
  target.assign_row({0}, two_by_three().sliced(1, 0, 2), {1});
  target.assign_row({1}, two_by_three().permuted({1, 0}), {2});
  CHECK(target.values() == Values{3, 4, 2, 5});
}

TEST_CASE("a tensor may have no axes, or no elements") {
  CHECK(Tensor::full(DType::bf16, {}, 3).values() == Values{3});
  CHECK(Tensor::full(DType::i32, {2, 0, 3}, 1).to(DType::fp16).values().empty());
  CHECK(Tensor().clone().numel() == 0);
  CHECK(Tensor::zeros(DType::fp32, {0, Index{1} << 50}).values().empty());
}

TEST_CASE("a value is rounded once when it is stored") {
  const double above_tie = 1 + 0x1p-8 + 0x1p-40;  // By way of fp32 it would become a tie, and round down.
  CHECK(row({above_tie, 1 + 0x1p-8}, DType::bf16).values() == Values{1 + 0x1p-7, 1});
  CHECK(row({65520, -1e-9}).to(DType::fp16).values() == Values{infinity, 0});
}

TEST_CASE("a value that an integer dtype cannot hold is refused") {
  CHECK(row({-128, 127, -2.9}, DType::i8).values() == Values{-128, 127, -2});
  CHECK_THROWS_WITH(row({128}, DType::i8), "128 does not fit in i8");
  CHECK_THROWS_AS(row({-1}, DType::u8), InputError);
  CHECK_THROWS_AS(row({0x1p63}, DType::i64), InputError);
  CHECK_THROWS_AS(row({std::nan("")}).to(DType::i32), InputError);
}

TEST_CASE("bit_identical looks at bits, not at strides or values") {
  const Tensor transposed = two_by_three().permuted({1, 0});
  CHECK(bit_identical(transposed, transposed.clone()));
  CHECK(!bit_identical(transposed, two_by_three().reshaped({3, 2})));
  CHECK(!bit_identical(two_by_three(), two_by_three().reshaped({3, 2})));
  CHECK(!bit_identical(row({0}, DType::fp16), row({0}, DType::bf16)));
  CHECK(!bit_identical(row({0.0}), row({-0.0})));
  const Tensor payloads = Tensor::zeros(DType::fp16, {4});
  for (int i = 0; i < 4; ++i) payloads.data<std::uint16_t>()[i] = 0x7C01 + i;
  CHECK(payloads.sliced(0, 0, 4, 2).clone().data<std::uint16_t>()[1] == 0x7C03);
}

TEST_CASE("a shape that does not fit is refused") {
  CHECK_THROWS_WITH(Tensor::zeros(DType::fp32, {2, -1}), ContainsSubstring("[2, -1]"));
  CHECK_THROWS_AS(element_count({Index{1} << 32, Index{1} << 32}), InputError);
  CHECK_THROWS_WITH(Tensor::from_values(DType::fp32, {2}, Values{1}), "1 values do not fill shape [2]");
  CHECK_THROWS_WITH(two_by_three().reshaped({4}), "cannot reshape [2, 3] to [4]");
  CHECK_THROWS_WITH(two_by_three().broadcast_to({3}), "shape [2, 3] does not broadcast to [3]");
  CHECK_THROWS_AS(two_by_three().assign(row({1, 2, 3})), InputError);
}

TEST_CASE("mismatches are counted as assert_close counts them") {
  const Closeness closeness{.atol = 0.25, .rtol = 0.5};
  const Mismatch mismatch = measure_mismatch(row({6.25, 4, 0.25, 0.5}, DType::bf16), row({4, 2, 0, 0}), closeness);
  CHECK(mismatch.mismatches == 2);  // The first and third lie exactly on the limit.
  CHECK(mismatch.mismatch_fraction == 0.5);
  CHECK(mismatch.max_abs == 2.25);
  CHECK(mismatch.max_rel == 1);
  CHECK(mismatch.rel_l2 == std::sqrt(9.375 / 20));
  CHECK(!mismatch.bit_identical);
  CHECK(measure_mismatch(row({2}), row({4}), closeness).mismatches == 0);  // rtol scales with the second.
  CHECK_THROWS_WITH(measure_mismatch(two_by_three(), row({1})), "cannot compare shapes [2, 3] and [1]");
}

TEST_CASE("NaN never matches, and an infinity matches only itself") {
  const double nan = std::nan("");
  const Mismatch same = measure_mismatch(row({-infinity, 0}), row({-infinity, 0}));
  CHECK((same.mismatches == 0 && same.max_abs == 0 && same.rel_l2 == 0 && same.bit_identical));
  const Mismatch odd = measure_mismatch(row({nan, nan, 1, 1, infinity, 1}), row({nan, 1, nan, infinity, -infinity, 1}));
  CHECK(odd.mismatches == 5);
  CHECK((odd.max_abs == infinity && odd.max_rel == infinity && odd.rel_l2 == infinity));
}

}  // namespace
}  // namespace attnparity
