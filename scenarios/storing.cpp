#include "scenarios/storing.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "framework/call/mask/integers.hpp"
#include "framework/call/storage/padding.hpp"

namespace attnparity {
namespace {

constexpr double junk_value = 96;  // Every dtype holds it.

struct Paging {
  Tensor table;  ///< The longest sequence has no spare entry.
  Index pool_pages;
  std::vector<Index> with_junk;
  std::vector<Index> with_nan;
};

Paging draw_paging(const StoragePlan& plan, const Shape& shape, const Random& random) {
  const Index columns = ceil_div(shape.kv_len, plan.page_size);
  // One page for the table's unused entries, and a few that nothing leads to.
  Index count = 4;
  for (Index b = 0; b < shape.batch; ++b) count += ceil_div(shape.keys(b), plan.page_size);
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = count - 1; i > 0 && plan.pages != Pages::ordered; --i)
    std::swap(order[i], order[random.below(i, i + 1)]);
  const Index page_elems = plan.page_size * shape.kv_heads * std::min(shape.head_dim, shape.value_dim);
  const Index far = plan.pages == Pages::far ? std::min<Index>(ceil_div(Index{1} << 31, page_elems), 1 << 30) : 0;
  for (Index i = 0; i < count; i += 2) order[i] += far;

  Paging paging{Tensor::full(DType::i32, {shape.batch, columns}, order.back()), count + far, {}, {}};
  std::vector<Index> prompt;
  Index next = 0;
  for (Index b = 0; b < shape.batch; ++b) {
    const Index shared = plan.pages == Pages::shared ? ceil_div(shape.keys(b) / plan.page_size, 2) : 0;
    for (Index i = 0; i < ceil_div(shape.keys(b), plan.page_size); ++i) {
      if (i < shared && i == std::ssize(prompt)) prompt.push_back(order[next++]);
      paging.table.set({b, i}, i < shared ? prompt[i] : order[next++]);
    }
  }
  for (Index i = 0; i < count && plan.pages != Pages::ordered; ++i) {
    const bool is_in_table = i < next || i == count - 1;
    (is_in_table && plan.pages != Pages::nan ? paging.with_junk : paging.with_nan).push_back(order[i]);
  }
  return paging;
}

Tensor blank_pool(const Paging& paging, DType dtype, const Dims& shape) {
  Tensor pool = Tensor::sparse_zeros(dtype, shape);
  const auto fill = [&](const std::vector<Index>& pages, double value) {
    const Tensor page = Tensor::full(dtype, {1, shape[1], shape[2], shape[3]}, value);
    for (const Index number : pages) pool.sliced(0, number, number + 1).assign(page);
  };
  fill(paging.with_junk, junk_value);
  fill(paging.with_nan, is_float(dtype) ? std::numeric_limits<double>::quiet_NaN() : junk_value);
  return pool;
}

/// They differ by up to 3 times. The least clips the largest values, so that the extreme codes occur.
Tensor draw_descales(const StoragePlan& plan, const Shape& shape, const Tensor& values, const Random& random) {
  double largest = 0x1p-60;
  for (const double x : values.values()) largest = std::max(largest, std::abs(x));
  const double most = plan.cache_dtype == DType::i8 ? INT8_MAX : 448;
  std::vector<double> descales(shape.batch * shape.kv_heads);
  for (Index i = 0; i < std::ssize(descales); ++i)
    descales[i] = largest / most * 0.7 * (i == 0 || plan.has_one_descale ? 1 : 1 + 2 * random.uniform(i));
  return Tensor::from_values(DType::fp32, {shape.batch, shape.kv_heads}, descales);
}

}  // namespace

Operands stored_by(const StoragePlan& plan, const Shape& shape, const Inputs& inputs, const Random& random) {
  const Operands values{inputs.q, inputs.k, inputs.v, {}, inputs.q.dtype()};
  Operands blank = values;
  Storage& storage = blank.storage;
  const bool is_paged = plan.page_size > 0;
  const Paging paging = is_paged ? draw_paging(plan, shape, random.stream("pages")) : Paging{};
  if (is_paged) storage.block_table = paging.table;
  if (plan.is_packed) storage.cu_seqlens_q = offsets_of(shape.lengths->queries);
  if (plan.is_packed && !is_paged) {
    storage.cu_seqlens_k = offsets_of(shape.lengths->keys);
  } else if (shape.lengths) {
    storage.kv_lengths = integer_list(shape.lengths->keys);
  }
  std::vector<OperandField> changed;
  for (const OperandField& field : operand_fields) {
    Tensor& tensor = blank.*field.tensor;
    const bool of_keys = field.tokens == Tokens::keys;
    const DType dtype = plan.cache_dtype && (of_keys || plan.quantises_q) ? *plan.cache_dtype : tensor.dtype();
    if (is_quantised(dtype)) storage.*field.descale = draw_descales(plan, shape, tensor, random.stream(field.name));
    if (of_keys && is_paged) {
      tensor = blank_pool(paging, dtype, {paging.pool_pages, plan.page_size, tensor.size(1), tensor.size(3)});
    } else if (plan.is_packed) {
      const std::vector<Index>& lengths = of_keys ? shape.lengths->keys : shape.lengths->queries;
      tensor = Tensor::zeros(dtype, {std::reduce(lengths.begin(), lengths.end()), tensor.size(1), tensor.size(3)});
    } else if (is_quantised(dtype)) {
      tensor = Tensor::zeros(dtype, tensor.shape());
    } else {
      continue;
    }
    changed.push_back(field);
  }
  const Resolved call = resolve(blank);
  for (const OperandField& field : changed) blank.*field.tensor = operand_for(call, field, values.*field.tensor);
  return blank;
}

}  // namespace attnparity
