#pragma once

#include <optional>
#include <string>

#include "framework/call/score/terms.hpp"

namespace attnparity::inline call {

/// The shape of q [B, Hq, Lq, D], k [B, Hkv, Lk, D] and v [B, Hkv, Lk, Dv]. Throws InputError unless they fit.
Shape attention_shape(const Tensor& q, const Tensor& k, const Tensor& v);

/// One attention call. Immutable, validated once, and cheap to copy.
class Problem {
 public:
  /// Throws InputError. q, k and v share one floating-point dtype, and may have any strides.
  Problem(Tensor q, Tensor k, Tensor v, const std::optional<Mask>& mask = {}, const ScoreTerms& terms = {});

  const Shape& shape() const { return shape_; }
  DType dtype() const { return q_.dtype(); }
  const Tensor& q() const { return q_; }
  const Tensor& k() const { return k_; }
  const Tensor& v() const { return v_; }
  /// Includes what the bias hides; a hidden pair's bias must not be used.
  const Mask& mask() const { return mask_; }
  /// `scale` is set, and the tensors are broadcast to their full shapes, in the dtypes they came in.
  const ScoreTerms& terms() const { return terms_; }
  double scale() const { return *terms_.scale; }

  /// The gradient of the loss with respect to the output. Where there is one, gradients are judged too.
  const std::optional<Tensor>& dout() const { return dout_; }
  /// Throws InputError unless `dout` has the output's shape and the problem's dtype.
  Problem with_dout(Tensor dout) const;

  /// The same mask and terms on other tensors of the same shapes, of any dtype, and with no dout.
  Problem with_inputs(Tensor q, Tensor k, Tensor v) const;

  /// "bf16 1x14x145x64", with what else differs: "bf16 1x6/2x17/517x64/32" has 2 KV heads, 517 keys and Dv = 32.
  std::string describe() const;

 private:
  Tensor q_;
  Tensor k_;
  Tensor v_;
  Shape shape_;
  Mask mask_;
  ScoreTerms terms_;
  std::optional<Tensor> dout_;
};

}  // namespace attnparity::inline call
