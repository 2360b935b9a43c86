#include "framework/runs/check/live_rows.hpp"

#include <algorithm>
#include <vector>

#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/live_queries.hpp"
#include "framework/call/mask/presets.hpp"

namespace attnparity::inline runs {

Mask effective_mask(const Problem& problem) {
  if (!problem.terms().bias) return problem.mask();
  const Tensor bias = problem.terms().bias->unbroadcast();
  std::vector<double> shown = bias.values();
  for (double& term : shown) term = term <= hiding_bias ? 0 : 1;
  if (std::ranges::count(shown, 0.0) == 0) return problem.mask();
  return intersect(problem.mask(),
                   mask_from_tensor(problem.mask().shape(), Tensor::from_values(DType::boolean, bias.shape(), shown)));
}

Tensor live_rows(const Mask& mask) {
  const MaskShape& shape = mask.shape();
  const Tensor live = Tensor::zeros(DType::boolean, {mask.distinct_batches(), mask.distinct_heads(), shape.q_len, 1});
  parallel_for(live.size(0) * live.size(1) * mask.q_tiles(), [&](Index task) {
    const Index tile = task % mask.q_tiles();
    const Index b = task / mask.q_tiles() / live.size(1);
    const Index h = task / mask.q_tiles() % live.size(1);
    const std::vector<bool> sees = live_queries(mask, b, h, tile);
    for (Index i = tile * mask_tile; i < std::min(shape.q_len, (tile + 1) * mask_tile); ++i)
      live.set({b, h, i}, sees[i % mask_tile] ? 1 : 0);
  });
  return live.broadcast_to({shape.batch, shape.heads, shape.q_len, 1});
}

Mask on_rows(const Mask& mask, const Tensor& rows) {
  const std::vector<double> marks = rows.unbroadcast().values();
  return std::ranges::count(marks, 0.0) == 0 ? mask : intersect(mask, mask_from_tensor(mask.shape(), rows));
}

Tensor with_rows_zeroed(const Tensor& out, const std::function<bool(Index, Index, Index)>& is_empty) {
  Tensor cleared = out.clone();
  const std::vector<double> zeros(out.size(3));
  for (Index b = 0; b < out.size(0); ++b) {
    for (Index h = 0; h < out.size(1); ++h) {
      for (Index i = 0; i < out.size(2); ++i) {
        if (is_empty(b, h, i)) cleared.write({b, h, i}, zeros);
      }
    }
  }
  return cleared;
}

}  // namespace attnparity::inline runs
