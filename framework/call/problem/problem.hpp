#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "framework/call/score/terms.hpp"
#include "framework/call/storage/storage.hpp"

namespace attnparity::inline call {

/// After the softmax, weights are dropped, and those that are kept are multiplied by factor(). The LSE ignores it.
struct Dropout {
  double p = 0;
  /// Boolean, and broadcasts to [B, Hq, Lq, Lk]. Without it nothing can be judged.
  std::optional<Tensor> kept = {};
  /// Where there is one, a backend may draw the mask itself, from this.
  std::optional<std::uint64_t> seed = {};

  double factor() const { return 1 / (1 - p); }
};

/// One attention call. Immutable, validated once, and cheap to copy.
///
/// It has two faces. stored() is what a kernel gets. q(), k(), v(), the mask, the terms, dout and a call's results are
/// [B, heads, length, ...], with each sequence padded to the longest.
class Problem {
 public:
  /// Throws InputError. Operands may have any strides. A mask's shape is that of resolve(operands).
  explicit Problem(Operands operands, const std::optional<Mask>& mask = {}, const ScoreTerms& terms = {});
  Problem(Tensor q, Tensor k, Tensor v, const std::optional<Mask>& mask = {}, const ScoreTerms& terms = {})
      : Problem(Operands{std::move(q), std::move(k), std::move(v)}, mask, terms) {}

  const Shape& shape() const { return call_.shape; }
  /// That of the results, and of every operand that is not quantised.
  DType dtype() const { return call_.operands.dtype; }
  const Resolved& resolved() const { return call_; }
  const Operands& stored() const { return call_.operands; }
  /// What the operands stand for: in fp64 where they are quantised or descaled. Any copy is made at the first use.
  const Tensor& q() const { return values(0); }
  const Tensor& k() const { return values(1); }
  const Tensor& v() const { return values(2); }
  /// Includes what the bias and the lengths hide; a hidden pair's bias must not be used.
  const Mask& mask() const { return mask_; }
  /// The same but for the lengths; nothing if neither a mask nor a bias hides a key.
  const std::optional<Mask>& stated_mask() const { return stated_mask_; }
  /// `scale` is set, and the tensors are broadcast to their full shapes, in the dtypes they came in.
  const ScoreTerms& terms() const { return terms_; }
  double scale() const { return *terms_.scale; }

  /// The gradient of the loss with respect to the output. Where there is one, gradients are judged too.
  const std::optional<Tensor>& dout() const { return dout_; }
  /// Throws InputError unless `dout` has the output's shape and the problem's dtype, or if the call is paged or scaled.
  Problem with_dout(Tensor dout) const;
  Problem without_dout() const;

  const std::optional<Dropout>& dropout() const { return dropout_; }
  /// A `p` of 0 takes it away. Throws InputError.
  Problem with_dropout(const Dropout& dropout) const;

  /// The same call on other values of the same shapes, of any dtype, and with no dout. They are stored as the present
  /// ones are, so quantisation and shared pages may change them.
  Problem with_inputs(const Tensor& q, const Tensor& k, const Tensor& v) const;
  /// The same call, with its dout, on operands that are stored otherwise and give the same padded sizes.
  Problem with_operands(Operands operands) const;
  /// With another mask and other terms. The rest stays.
  Problem restated(const std::optional<Mask>& mask, const ScoreTerms& terms) const;
  /// For an oracle, and never a backend: what is stored stays, and is taken to stand for these values.
  Problem standing_for(Tensor q, Tensor k, Tensor v) const;

  /// "bf16 1x14x145x64", with what else differs: "bf16 1x6/2x17/517x64/32" has 2 KV heads, 517 keys and Dv = 32.
  /// Words on the storage and dropout may follow, after commas.
  std::string describe() const;

 private:
  struct Values;
  const Tensor& values(std::size_t operand) const;
  void state(const std::optional<Mask>& mask, const ScoreTerms& terms);

  Resolved call_;
  std::shared_ptr<Values> values_;
  std::optional<Mask> stated_mask_;
  Mask mask_;
  ScoreTerms terms_;
  std::optional<Tensor> dout_;
  std::optional<Dropout> dropout_;
};

}  // namespace attnparity::inline call
