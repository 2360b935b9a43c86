#include "backends/plugin/mask_form.hpp"

#include <algorithm>

#include "framework/call/mask/bands.hpp"

namespace attnparity {
namespace {

MaskForm of_kind(ap_mask_kind kind) {
  MaskForm form;
  form.mask.kind = kind;
  return form;
}

/// An open side gets the least distance that reaches every key of every sequence.
MaskForm band_form(ap_mask_kind kind, const Band& band, const MaskShape& shape) {
  MaskForm form = of_kind(kind);
  if (band.alignment == Alignment::bottom_right) {
    form.alignment = AP_BOTTOM_RIGHT;
    form.mask.diagonal = shape.kv_len - shape.q_len;
  }
  Window reach{0, 0};
  for (Index b = 0; b < shape.batch; ++b) {
    const Index diagonal = shape.diagonal(b, band.alignment);
    reach = {std::max(reach.left, diagonal + shape.queries(b) - 1),
             std::max(reach.right, shape.keys(b) - 1 - diagonal)};
  }
  form.mask.before = band.window.left < 0 ? reach.left : band.window.left;
  form.mask.after = band.window.right < 0 ? reach.right : band.window.right;
  return form;
}

}  // namespace

std::optional<MaskForm> mask_form(const Mask& mask, std::uint64_t capabilities) {
  const std::vector<Band> bands = bands_of(mask);
  const auto declared = [&](const Band& band, std::uint64_t top_left, std::uint64_t bottom_right) {
    return (capabilities & (band.alignment == Alignment::top_left ? top_left : bottom_right)) != 0;
  };
  for (const Band& band : bands) {
    if (band.window.left >= 0) continue;
    if (band.window.right < 0) return band_form(AP_MASK_NONE, band, mask.shape());
    if (band.window.right == 0 && declared(band, AP_CAN_CAUSAL_TOP_LEFT, AP_CAN_CAUSAL_BOTTOM_RIGHT))
      return band_form(AP_MASK_CAUSAL, band, mask.shape());
  }
  for (const Band& band : bands) {
    if (declared(band, AP_CAN_WINDOW_TOP_LEFT, AP_CAN_WINDOW_BOTTOM_RIGHT))
      return band_form(AP_MASK_WINDOW, band, mask.shape());
  }
  if ((capabilities & AP_CAN_BLOCK_MASK) != 0) return of_kind(AP_MASK_BLOCKS);
  if ((capabilities & AP_CAN_DENSE_MASK) != 0) return of_kind(AP_MASK_DENSE);
  return std::nullopt;
}

}  // namespace attnparity
