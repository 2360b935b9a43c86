#include "framework/judge/expectation.hpp"

namespace attnparity::inline judge {
namespace {

Tensor doubles_of(const Dims& shape, Contents contents) {
  void* data = allocate_zeroed(std::max<Index>(element_count(shape), 1), sizeof(double), contents);
  return {std::shared_ptr<void>(data, std::free), data, DType::fp64, shape, row_major_strides(shape)};
}

}  // namespace

Expectation::Expectation(const Dims& shape, Contents contents)
    : centre(doubles_of(shape, contents)),
      lse_centre(Tensor::zeros(DType::fp64, {shape[0], shape[1], shape[2]})),
      rows(lse_centre.numel()),
      allowance(centre.numel(), ZeroedAllocator<float>(contents)),
      sigma(allowance.size(), allowance.get_allocator()),
      slack(allowance.size(), allowance.get_allocator()),
      score_tilt(allowance.get_allocator()),
      running_mean(allowance.get_allocator()) {}

}  // namespace attnparity::inline judge
