#include "framework/base/tensor/elements.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "framework/base/core/error.hpp"
#include "framework/base/linalg/vectorised.hpp"
#include "framework/base/numeric/rounding.hpp"

namespace attnparity::inline base {
namespace {

template <class T>
struct Plain {
  using Stored = T;
  static double decode(T stored) { return static_cast<double>(stored); }
  static T encode(double value) { return static_cast<T>(value); }
};

/// Truncates, as torch does.
template <class T, DType dtype>
struct Integer : Plain<T> {
  static T encode(double value) {
    using Limits = std::numeric_limits<T>;
    if (std::trunc(value) >= Limits::min() && value < static_cast<double>(Limits::max()) + 1)
      return static_cast<T>(value);
    throw InputError(fmt::format("{} does not fit in {}", value, dtype_name(dtype)));
  }
};

struct Boolean {
  using Stored = std::uint8_t;
  static double decode(Stored stored) { return stored != 0 ? 1 : 0; }
  static Stored encode(double value) { return value != 0 ? 1 : 0; }
};

template <auto decoder, auto encoder>
struct Narrow {
  using Stored = decltype(encoder(0.0));
  static double decode(Stored stored) { return decoder(stored); }
  static Stored encode(double value) { return encoder(value); }
};

template <class Visitor>
void with_codec(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::boolean:
      return visit(Boolean{});
    case DType::u8:
      return visit(Integer<std::uint8_t, DType::u8>{});
    case DType::i8:
      return visit(Integer<std::int8_t, DType::i8>{});
    case DType::i16:
      return visit(Integer<std::int16_t, DType::i16>{});
    case DType::i32:
      return visit(Integer<std::int32_t, DType::i32>{});
    case DType::i64:
      return visit(Integer<std::int64_t, DType::i64>{});
    case DType::e4m3:
      return visit(Narrow<decode_e4m3, encode_e4m3>{});
    case DType::e5m2:
      return visit(Narrow<decode_e5m2, encode_e5m2>{});
    case DType::fp16:
      return visit(Narrow<decode_fp16, encode_fp16>{});
    case DType::bf16:
      return visit(Narrow<decode_bf16, encode_bf16>{});
    case DType::fp32:
      return visit(Plain<float>{});
    case DType::fp64:
      return visit(Plain<double>{});
  }
}

}  // namespace

ATTNPARITY_VECTORISED void load_elements(DType dtype, const std::byte* first, Index stride_elems,
                                         std::span<double> values) {
  with_codec(dtype, [&]<class Codec>(Codec) {
    const auto load = [first, values](Index stride) {
      for (Index i = 0; i < std::ssize(values); ++i) {
        typename Codec::Stored stored;
        std::memcpy(&stored, first + i * stride * Index{sizeof stored}, sizeof stored);
        values[i] = Codec::decode(stored);
      }
    };
    stride_elems == 1 ? load(1) : load(stride_elems);  // A constant stride is vectorised.
  });
}

void store_elements(DType dtype, std::byte* first, Index stride_elems, std::span<const double> values) {
  with_codec(dtype, [&]<class Codec>(Codec) {
    for (Index i = 0; i < std::ssize(values); ++i) {
      const auto stored = Codec::encode(values[i]);
      std::memcpy(first + i * stride_elems * Index{sizeof stored}, &stored, sizeof stored);
    }
  });
}

}  // namespace attnparity::inline base
