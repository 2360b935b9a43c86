#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/target.hpp"
#include "framework/backend/backend.hpp"

namespace attnparity {

/// One problem in the memory of a target, for as long as this lives. The tensors keep their strides.
class KernelCall {
 public:
  KernelCall(const KernelTarget& target, const Problem& problem);

  /// With the problem's block mask.
  kernels::FusedArguments fused_arguments(bool aligned);
  /// With its dense mask, and room for about `most_scores` scores: at least one row.
  kernels::MathArguments math_arguments(DType working_type, Index most_scores = Index{1} << 22);
  /// After a kernel has run.
  Outputs outputs() const;

 private:
  const void* share(const void* host, std::size_t bytes);
  template <class T>
  const T* share(const std::vector<T>& values);
  const void* share(const Tensor& tensor);
  kernels::View view_of(const Tensor& tensor);
  const float* floats_of(const std::optional<Tensor>& tensor);
  void* allocate(DType dtype, const Dims& shape);

  const KernelTarget& target_;
  const Problem& problem_;
  std::vector<Tensor> tensors_;  ///< With `block_mask_`, what the buffers may borrow.
  BlockMask block_mask_;
  std::vector<std::shared_ptr<const void>> buffers_;
  kernels::Attention attention_;
};

}  // namespace attnparity
