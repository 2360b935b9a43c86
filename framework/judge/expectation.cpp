#include "framework/judge/expectation.hpp"

namespace attnparity::inline judge {

Expectation::Expectation(const Dims& shape, Contents contents)
    : centre(Tensor::allocated(DType::fp64, shape, contents)),
      lse_centre(Tensor::zeros(DType::fp64, {shape[0], shape[1], shape[2]})),
      rows(lse_centre.numel()),
      allowance(centre.numel(), BulkAllocator<float>(contents)),
      sigma(allowance.size(), allowance.get_allocator()),
      slack(allowance.size(), allowance.get_allocator()),
      score_tilt(allowance.get_allocator()),
      running_mean(allowance.get_allocator()) {}

}  // namespace attnparity::inline judge
