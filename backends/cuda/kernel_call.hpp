#pragma once

#include <list>
#include <memory>
#include <vector>

#include "backends/cuda/target.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

/// One problem in the memory of a target, for as long as this lives. The tensors keep their strides.
class KernelCall {
 public:
  KernelCall(const KernelTarget& target, const Problem& problem);

  /// With the problem's block mask.
  kernels::FusedArguments fused_arguments(bool aligned);
  /// With its dense mask, and room for about `most_scores` scores: at least one row.
  kernels::MathArguments math_arguments(DType working_type, Index most_scores = default_scores);
  /// After a kernel has run.
  Outputs outputs() const;

  /// These two throw InputError for a problem without a dout, and the first if `forward` is not a result of it.
  kernels::FusedBackwardArguments fused_backward_arguments(kernels::ScoreSteps steps, const Outputs& forward);
  kernels::MathBackwardArguments math_backward_arguments(DType working_type, Index most_scores = default_scores);
  /// After a backward kernel has run.
  Gradients gradients() const;

 private:
  static constexpr Index default_scores = Index{1} << 22;

  const void* share(const void* host, std::size_t bytes);
  template <class T>
  const T* share(const std::vector<T>& values);
  const void* share(const Tensor& tensor);
  kernels::View view_of(const Tensor& tensor);
  kernels::BlockMaskView view_of(BlockMask mask);
  const float* floats_of(const std::optional<Tensor>& tensor);
  void* allocate(DType dtype, const Dims& shape);
  float* allocate_floats(const Dims& shape);
  Tensor fetch(const void* buffer, DType dtype, const Dims& shape) const;
  void prepare_backward();

  const KernelTarget& target_;
  const Problem& problem_;
  std::vector<Tensor> tensors_;  ///< With `block_masks_`, what the buffers may borrow.
  std::list<BlockMask> block_masks_;
  std::vector<std::shared_ptr<const void>> buffers_;
  kernels::Attention attention_;
  kernels::Backward backward_{};
};

}  // namespace attnparity
