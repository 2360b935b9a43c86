#pragma once

#include <cstddef>
#include <string_view>

namespace attnparity::inline base {

enum class DType { boolean, u8, i8, i16, i32, i64, fp16, bf16, fp32, fp64 };

constexpr bool is_float(DType dtype) { return dtype >= DType::fp16; }
constexpr bool is_16_bit_float(DType dtype) { return dtype == DType::fp16 || dtype == DType::bf16; }

std::size_t size_bytes(DType dtype);
std::string_view dtype_name(DType dtype);
/// Takes our names (bf16) and PyTorch's (bfloat16). Throws InputError.
DType parse_dtype(std::string_view name);

}  // namespace attnparity::inline base
