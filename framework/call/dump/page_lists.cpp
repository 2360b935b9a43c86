#include "framework/call/dump/page_lists.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/call/dump/libraries.hpp"
#include "framework/call/mask/integers.hpp"

namespace attnparity::inline call {
namespace {

std::vector<Index> list_of(const NamedTensor& list) {
  const Tensor& tensor = list.value;
  if (tensor.rank() != 1 || is_float(tensor.dtype())) {
    throw InputError(fmt::format("{} must be a list of integers, got {} {}", list.name, dtype_name(tensor.dtype()),
                                 format_dims(tensor.shape())));
  }
  require_memory(list.name, 8 * static_cast<double>(tensor.numel()));
  return integer_values(tensor);
}

void require_entry(const NamedTensor& list, Index place, Index value, Index least, Index most) {
  if (value >= least && value <= most) return;
  throw InputError(fmt::format("{}[{}] must be from {} to {}, got {}", list.name, place, least, most, value));
}

}  // namespace

std::optional<std::pair<Tensor, Tensor>> read_page_lists(const LayerReader& reader) {
  const Tensor pool = with_tokens_before_heads(reader, "k").value;
  const auto last = pool.rank() == 4 ? reader.first_of(last_page_names) : std::nullopt;
  if (!last) return std::nullopt;
  const auto offsets = reader.first_of("paged_kv_indptr kv_indptr indptr");
  const auto indices = reader.first_of("paged_kv_indices kv_indices indices");
  if (!offsets || !indices) throw InputError(fmt::format("{} needs paged_kv_indptr and paged_kv_indices", last->name));
  const std::vector<Index> starts = list_of(*offsets);
  const std::vector<Index> pages = list_of(*indices);
  const std::vector<Index> in_last = list_of(*last);
  const Index batch = std::ssize(in_last);
  if (std::ssize(starts) != batch + 1) {
    throw InputError(fmt::format("{} must have one entry more than {} ({}), got {}", offsets->name, last->name, batch,
                                 starts.size()));
  }
  Index columns = 0;
  for (Index b = 0; b <= batch; ++b) {
    require_entry(*offsets, b, starts[b], b == 0 ? 0 : starts[b - 1], std::ssize(pages));
    if (b > 0) columns = std::max(columns, starts[b] - starts[b - 1]);
  }
  require_memory("the table of pages", 8 * static_cast<double>(batch) * static_cast<double>(columns));
  const Tensor table = Tensor::zeros(DType::i64, {batch, columns});
  const Tensor lengths = Tensor::zeros(DType::i64, {batch});
  const Index page_size = std::min<Index>(pool.size(1), INT32_MAX);
  for (Index b = 0; b < batch; ++b) {
    if (starts[b + 1] == starts[b]) continue;
    require_entry(*last, b, in_last[b], 1, page_size);
    lengths.data<Index>()[b] = (starts[b + 1] - starts[b] - 1) * page_size + in_last[b];
    for (Index i = starts[b]; i < starts[b + 1]; ++i) {
      require_entry(*indices, i, pages[i], 0, pool.size(0) - 1);
      table.data<Index>()[b * columns + i - starts[b]] = pages[i];
    }
  }
  return {{table, lengths}};
}

}  // namespace attnparity::inline call
