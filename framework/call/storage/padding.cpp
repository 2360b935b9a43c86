#include "framework/call/storage/padding.hpp"

#include <algorithm>

#include "framework/base/core/memory.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/strides.hpp"
#include "framework/call/storage/pages.hpp"

namespace attnparity::inline call {
namespace {

Index entry_of(const Tensor& table, std::initializer_list<Index> index) { return static_cast<Index>(table.at(index)); }

/// Calls visit(b, of `stored`, of `whole`) for each run of tokens, with two views of [1, heads, tokens, dim].
template <class Visitor>
void for_each_piece(const Resolved& call, Tokens tokens, const Tensor& stored, const Tensor& whole, Visitor visit) {
  const Storage& storage = call.operands.storage;
  const std::optional<Tensor>& offsets = cu_seqlens(storage, tokens);
  for (Index b = 0; b < call.shape.batch; ++b) {
    const Index count = stored_tokens(call, tokens, b);
    const Tensor sequence = whole.sliced(0, b, b + 1);
    if (is_paged(call.operands.storage, tokens)) {
      for (Index first = 0; first < count; first += stored.size(1)) {
        const Index page = entry_of(*storage.block_table, {b, first / stored.size(1)});
        const Index used = std::min(stored.size(1), count - first);
        visit(b, stored.sliced(0, page, page + 1).sliced(1, 0, used).permuted({0, 2, 1, 3}),
              sequence.sliced(2, first, first + used));
      }
    } else if (!offsets) {
      visit(b, stored.sliced(0, b, b + 1), sequence);
    } else if (count > 0) {
      const Index first = entry_of(*offsets, {b});
      visit(b, stored.sliced(0, first, first + count).permuted({1, 0, 2}).unsqueezed(0), sequence.sliced(2, 0, count));
    }
  }
}

/// With each sequence's tokens side by side, so that its padding shares no page of memory with them.
Tensor padded_zeros(const Resolved& call, Tokens tokens, DType dtype, Index dim) {
  const Shape& shape = call.shape;
  const bool of_keys = tokens == Tokens::keys;
  const Index heads = of_keys ? shape.kv_heads : shape.q_heads;
  double count = 0;
  for (Index b = 0; b < shape.batch; ++b) count += static_cast<double>(of_keys ? shape.keys(b) : shape.queries(b));
  require_memory(of_keys ? "a copy of the keys in use" : "a copy of the queries",
                 count * heads * dim * size_bytes(dtype));
  return Tensor::sparse_zeros(dtype, {shape.batch, of_keys ? shape.kv_len : shape.q_len, heads, dim})
      .permuted({0, 2, 1, 3});
}

/// to = change(from, descale), for two pieces of sequence b.
template <class Change>
void descale_piece(const Resolved& call, const OperandField& field, Index b, const Tensor& from, const Tensor& to,
                   Change change) {
  const std::optional<Tensor>& descales = call.operands.storage.*field.descale;
  std::vector<double> row(from.size(3));
  for (Index h = 0; h < from.size(1); ++h) {
    const double descale = descales ? descales->at({b, h * call.shape.kv_heads / from.size(1)}) : 1;
    for (Index token = 0; token < from.size(2); ++token) {
      from.read({0, h, token}, row);
      for (double& x : row) x = change(x, descale);
      to.write({0, h, token}, row);
    }
  }
}

/// A copy to write into, with the strides of `like` where a copy of the whole is in order.
Tensor writable_copy(const Resolved& call, Tokens tokens, const Tensor& like, DType dtype) {
  if (is_paged(call.operands.storage, tokens)) return copy_of_pool(call, like, dtype);
  const bool keeps_strides = dtype == like.dtype() && like.numel() > 0 && like.unbroadcast().numel() == like.numel();
  return keeps_strides ? stored_like(like, like) : like.to(dtype).clone();
}

}  // namespace

Index stored_tokens(const Resolved& call, Tokens tokens, Index b) {
  if (is_paged(call.operands.storage, tokens)) return call.shape.keys(b);
  if (const auto& offsets = cu_seqlens(call.operands.storage, tokens))
    return entry_of(*offsets, {b + 1}) - entry_of(*offsets, {b});
  return tokens == Tokens::keys ? call.shape.kv_len : call.shape.q_len;
}

Tensor padded(const Resolved& call, Tokens tokens, const Tensor& stored) {
  if (!is_scattered(call.operands.storage, tokens)) return stored;
  Tensor whole = padded_zeros(call, tokens, stored.dtype(), stored.shape().back());
  for_each_piece(call, tokens, stored, whole,
                 [](Index, const Tensor& piece, const Tensor& place) { place.assign(piece); });
  return whole;
}

Tensor stored_as(const Resolved& call, Tokens tokens, const Tensor& values, const Tensor& like) {
  if (!is_scattered(call.operands.storage, tokens)) return values;
  Tensor stored = writable_copy(call, tokens, like, values.dtype());
  for_each_piece(call, tokens, stored, values,
                 [](Index, const Tensor& piece, const Tensor& place) { piece.assign(place); });
  return stored;
}

Tensor values_of(const Resolved& call, const OperandField& field, DType dtype) {
  const Tensor& stored = call.operands.*field.tensor;
  if (!is_scaled(call.operands, field)) return padded(call, field.tokens, stored);
  Tensor whole = padded_zeros(call, field.tokens, dtype, stored.shape().back());
  for_each_piece(call, field.tokens, stored, whole, [&](Index b, const Tensor& piece, const Tensor& place) {
    const bool has_unused = field.tokens == Tokens::keys && !is_paged(call.operands.storage, field.tokens);
    const Index used = has_unused ? call.shape.keys(b) : piece.size(2);
    descale_piece(call, field, b, piece.sliced(2, 0, used), place, [&](double code, double descale) {
      return dtype == DType::fp64 ? code * descale : round_to(code * descale, fp32_format);
    });
  });
  return whole;
}

Tensor operand_for(const Resolved& call, const OperandField& field, const Tensor& values) {
  const Tensor& like = call.operands.*field.tensor;
  if (!is_scaled(call.operands, field)) return stored_as(call, field.tokens, values, like);
  const bool is_int8 = like.dtype() == DType::i8;
  const double most = is_int8 ? INT8_MAX : float_format(like.dtype()).max_finite;
  const auto code = [&](double value, double descale) {
    const double x = std::clamp(value / descale, is_int8 ? INT8_MIN : -most, most);
    return !is_int8 ? x : std::isnan(x) ? 0 : std::nearbyint(x);
  };
  Tensor stored = writable_copy(call, field.tokens, like, like.dtype());
  for_each_piece(call, field.tokens, stored, values, [&](Index b, const Tensor& piece, const Tensor& place) {
    descale_piece(call, field, b, place, piece, code);
  });
  return stored;
}

}  // namespace attnparity::inline call
