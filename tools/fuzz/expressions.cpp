// A libFuzzer target: any text is compiled as a mask expression, and its tiles must agree with its pairs.

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/expression.hpp"

namespace attnparity {
namespace {

const MaskShape shape{2, 2, 3, 5};

std::optional<Mask> compiled(std::string_view source) {
  static const std::map<std::string, Tensor> tensors{
      {"id", Tensor::from_values(DType::i32, {2, 5}, std::vector<double>{0, 0, 1, 1, 2, -3, 0, 4, 4, 2147483647})},
      {"keep", Tensor::from_values(DType::boolean, {5}, std::vector<double>{1, 0, 1, 1, 0})},
      {"x", Tensor::from_values(DType::fp16, {5}, std::vector<double>{0, -1.5, 65504, 1e9, 1e-7})}};
  try {
    return expression_mask(shape, source, tensors);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool tiles_agree(const Mask& mask) {
  for (Index plane = 0; plane < shape.batch * shape.heads; ++plane) {
    const Index b = plane / shape.heads;
    const Index h = plane % shape.heads;
    const TileBits bits = mask.bitmap(mask.region(b, h, 0, 0));
    for (Index pair = 0; pair < shape.q_len * shape.kv_len; ++pair) {
      const Index i = pair / shape.kv_len;
      const Index j = pair % shape.kv_len;
      if (bits.test(i, j) != mask.visible(b, h, i, j)) return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace attnparity

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto mask = attnparity::compiled({reinterpret_cast<const char*>(data), size});
  if (mask && !attnparity::tiles_agree(*mask)) std::abort();
  return 0;
}
