#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace attnparity::inline base {

enum class DType { boolean, u8, i8, i16, i32, i64, e4m3, e5m2, fp16, bf16, fp32, fp64 };

constexpr bool is_float(DType dtype) { return dtype >= DType::e4m3; }
constexpr bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }
/// Whether an operand of this dtype holds codes, in which no kernel gives its results.
constexpr bool is_quantised(DType dtype) { return is_fp8(dtype) || dtype == DType::i8; }
constexpr bool is_16_bit_float(DType dtype) { return dtype == DType::fp16 || dtype == DType::bf16; }

std::size_t size_bytes(DType dtype);
std::string_view dtype_name(DType dtype);
/// By our name (bf16) or PyTorch's (bfloat16).
std::optional<DType> dtype_named(std::string_view name);
/// The same, but it throws InputError.
DType parse_dtype(std::string_view name);

}  // namespace attnparity::inline base
