#include "framework/call/mask/dense.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/values.hpp"
#include "framework/call/mask/tile_rows.hpp"

namespace attnparity::inline call {
namespace {

class TensorRule final : public MaskRule {
 public:
  /// `visible` is boolean [batch, heads, Lq, Lk], with any strides.
  TensorRule(Tensor visible, std::string description)
      : visible_(std::move(visible)), description_(std::move(description)) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    return *address(b, h, q_idx, kv_idx) != 0;
  }

  /// Where all queries share one row, as in a padding mask, that row decides.
  Coverage bound(const MaskRegion& region) const override {
    if (varies_along(2)) return Coverage::partial;
    const std::uint8_t* row = address(region.b, region.h, 0, region.kv_begin);
    for (Index j = 1; j < region.keys(); ++j) {
      if ((row[j * visible_.stride(3)] != 0) != (*row != 0)) return Coverage::partial;
    }
    return *row != 0 ? Coverage::full : Coverage::empty;
  }

  void fill(const MaskRegion& tile, TileBits& bits) const override {
    const Index stride = visible_.stride(3);
    for (Index i = 0; i < tile.queries(); ++i) {
      const std::uint8_t* row = address(tile.b, tile.h, tile.q_begin + i, tile.kv_begin);
      bits.set_where(i, tile.keys(), [&](Index j) { return row[j * stride] != 0; });
    }
  }

  bool varies_by_batch() const override { return varies_along(0); }
  bool varies_by_head() const override { return varies_along(1); }
  std::string describe() const override { return description_; }

 private:
  bool varies_along(int axis) const { return visible_.size(axis) > 1 && visible_.stride(axis) != 0; }
  const std::uint8_t* address(Index b, Index h, Index q_idx, Index kv_idx) const {
    const Dims& strides = visible_.strides();
    return visible_.data<std::uint8_t>() + b * strides[0] + h * strides[1] + q_idx * strides[2] + kv_idx * strides[3];
  }

  Tensor visible_;
  std::string description_;
};

/// An entry at or below it hides its key.
double hiding_term(const Tensor& bias) { return -float_format(bias.dtype()).max_finite; }

}  // namespace

Tensor broadcast_to_pairs(std::string_view name, const Tensor& tensor, const MaskShape& shape) {
  const Dims dims = shape.dims();
  if (tensor.broadcasts_to(dims)) return tensor.broadcast_to(dims);
  throw InputError(fmt::format("{} must broadcast to (batch, heads, Lq, Lk) = {}, got shape {}", name,
                               format_dims(dims), format_dims(tensor.shape())));
}

Mask mask_from_tensor(const MaskShape& shape, const Tensor& visible) {
  if (visible.dtype() != DType::boolean) {
    throw InputError(fmt::format("mask must be boolean, true where visible, got {}", dtype_name(visible.dtype())));
  }
  return {shape, std::make_shared<TensorRule>(broadcast_to_pairs("mask", visible, shape),
                                              "a boolean tensor " + format_dims(visible.shape()))};
}

std::optional<Mask> mask_from_additive(const MaskShape& shape, const Tensor& bias) {
  if (!is_float(bias.dtype())) {
    throw InputError(
        fmt::format("an additive mask must have a floating-point dtype, got {}", dtype_name(bias.dtype())));
  }
  const Tensor stored = broadcast_to_pairs("an additive mask", bias, shape).unbroadcast();
  const Tensor visible = Tensor::zeros(DType::boolean, stored.shape());
  const double lowest = hiding_term(bias);
  std::vector<double> row(stored.size(3));
  auto* next = visible.data<std::uint8_t>();
  for (Index plane = 0; plane < stored.size(0) * stored.size(1); ++plane) {
    for (Index q_idx = 0; q_idx < stored.size(2); ++q_idx) {
      stored.read({plane / stored.size(1), plane % stored.size(1), q_idx}, row);
      for (const double term : row) *next++ = term <= lowest ? 0 : 1;  // NaN stays visible, and reaches the output.
    }
  }
  if (std::find(visible.data<std::uint8_t>(), next, 0) == next) return std::nullopt;
  return Mask(shape, std::make_shared<TensorRule>(broadcast_to_pairs("mask", visible, shape),
                                                  "an additive tensor " + format_dims(stored.shape())));
}

bool only_hides(const Tensor& bias) {
  return every_value(bias, [lowest = hiding_term(bias)](double term) { return term == 0 || term <= lowest; });
}

void write_dense_rows(const Mask& mask, Index b, Index h, Index q_tile, std::span<std::uint8_t> rows) {
  TileBits bits;
  for (Index kv_tile = 0; kv_tile < mask.kv_tiles(); ++kv_tile) {
    const Coverage coverage = mask.tile(b, h, q_tile, kv_tile, bits);
    if (coverage == Coverage::empty) continue;
    const MaskRegion tile = mask.region(b, h, q_tile, kv_tile);
    for (Index i = 0; i < tile.queries(); ++i) {
      std::uint8_t* row = &rows[i * mask.shape().kv_len + tile.kv_begin];
      if (coverage == Coverage::full) {
        std::fill_n(row, tile.keys(), 1);
      } else {
        for (Index j = 0; j < tile.keys(); ++j) row[j] = bits.test(i, j) ? 1 : 0;
      }
    }
  }
}

Tensor dense_mask(const Mask& mask) {
  const MaskShape& shape = mask.shape();
  const TileRows rows{mask.distinct_batches(), mask.distinct_heads(), mask.q_tiles()};
  Tensor dense = Tensor::zeros(DType::boolean, {rows.batches, rows.heads, shape.q_len, shape.kv_len});
  parallel_for(rows.size(), [&](Index row) {
    const auto [b, h, q_tile] = rows[row];
    const MaskRegion tile = mask.region(b, h, q_tile, 0);
    auto* first = dense.data<std::uint8_t>() + dense.offset_elems({b, h, tile.q_begin});
    write_dense_rows(mask, b, h, q_tile, {first, first + tile.queries() * shape.kv_len});
  });
  return dense;
}

}  // namespace attnparity::inline call
