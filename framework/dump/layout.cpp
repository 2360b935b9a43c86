#include "framework/dump/layout.hpp"

#include "framework/core/error.hpp"
#include "framework/core/names.hpp"

namespace attnparity {

Tensor Layout::to_bhsd(const Tensor& tensor) const {
  std::vector<int> order(axes.begin(), axes.end());
  if (tensor.rank() == 4) order.push_back(3);
  return tensor.permuted(order);
}

Dims Layout::stored_dims(const Dims& shape) const {
  Dims stored = shape;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) stored[axes[axis]] = shape[axis];
  return stored;
}

Layout parse_layout(std::string_view name) {
  std::vector<std::string> known;
  for (const Layout& layout : layouts) {
    if (layout.name == name) return layout;
    known.emplace_back(layout.name);
  }
  throw InputError(unknown_name_message("layout", name, known));
}

}  // namespace attnparity
