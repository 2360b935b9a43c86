#pragma once

#include <cmath>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/mask/mask.hpp"

namespace attnparity::inline call {

struct Shape {
  Index batch = 1;
  Index q_heads = 1;
  Index kv_heads = 1;
  Index q_len = 1;
  Index kv_len = 1;
  Index head_dim = 1;
  Index value_dim = 1;
  std::shared_ptr<const Lengths> lengths = {};  ///< Null where there is no padding.

  Index queries(Index b) const { return lengths ? lengths->queries[b] : q_len; }
  Index keys(Index b) const { return lengths ? lengths->keys[b] : kv_len; }
  Index kv_head(Index q_head) const { return q_head / (q_heads / kv_heads); }
  MaskShape mask_shape() const { return {batch, q_heads, q_len, kv_len, lengths}; }
  Dims q_dims() const { return {batch, q_heads, q_len, head_dim}; }
  Dims k_dims() const { return {batch, kv_heads, kv_len, head_dim}; }
  Dims v_dims() const { return {batch, kv_heads, kv_len, value_dim}; }
  Dims out_dims() const { return {batch, q_heads, q_len, value_dim}; }
  Dims lse_dims() const { return {batch, q_heads, q_len}; }
};

inline double default_scale(Index head_dim) { return 1 / std::sqrt(static_cast<double>(head_dim)); }

}  // namespace attnparity::inline call
