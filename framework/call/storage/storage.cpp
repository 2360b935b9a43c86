#include "framework/call/storage/storage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/integers.hpp"

namespace attnparity::inline call {
namespace {

constexpr auto storage_members = std::to_array<StorageField>({{"cu_seqlens_q", &Storage::cu_seqlens_q},
                                                              {"cu_seqlens_k", &Storage::cu_seqlens_k},
                                                              {"block_table", &Storage::block_table},
                                                              {"kv_lengths", &Storage::kv_lengths},
                                                              {"q_descale", &Storage::q_descale},
                                                              {"k_descale", &Storage::k_descale},
                                                              {"v_descale", &Storage::v_descale}});

/// Where a kind of tensor has each size.
struct Form {
  std::string_view axes;
  int rank;
  int heads;
  std::string_view reason;
};

Form form_of(const Storage& storage, Tokens tokens) {
  if (!is_scattered(storage, tokens)) return {"batch, heads, length, dim", 4, 1, ""};
  if (is_paged(storage, tokens)) return {"pages, page size, heads, dim", 4, 2, " beside block_table"};
  return {"tokens, heads, dim", 3, 1, tokens == Tokens::keys ? " beside cu_seqlens_k" : " beside cu_seqlens_q"};
}

void require_operand(const Operands& operands, const OperandField& field) {
  const Tensor& tensor = operands.*field.tensor;
  const Form form = form_of(operands.storage, field.tokens);
  const bool may_be_empty = field.tokens == Tokens::keys && is_scattered(operands.storage, Tokens::keys);
  if (tensor.rank() != form.rank ||
      std::count(tensor.shape().begin() + (may_be_empty ? 1 : 0), tensor.shape().end(), 0) > 0) {
    const bool lacks_offsets = field.tokens == Tokens::keys && tensor.rank() == 3 && operands.storage.cu_seqlens_q;
    throw InputError(fmt::format("{} must have {} axes ({}){}, none of size 0, got shape {}{}", field.name, form.rank,
                                 form.axes, form.reason, format_dims(tensor.shape()),
                                 lacks_offsets && !may_be_empty ? "; if it is packed, give cu_seqlens_k" : ""));
  }
  const DType dtype = tensor.dtype();
  if (!is_float(dtype) && !(dtype == DType::i8 && operands.storage.*field.descale)) {
    throw InputError(
        fmt::format("{0} must be bf16, fp16, fp32 or fp64, got {1}. It may also be fp8 (if it holds those bits, view "
                    "it so), or int8 beside {0}_descale",
                    field.name, dtype_name(dtype)));
  }
  if (dtype != operands.dtype && !is_quantised(dtype)) {
    throw InputError(
        fmt::format("{} must have q's dtype ({}), got {}", field.name, dtype_name(operands.dtype), dtype_name(dtype)));
  }
}

/// Of the operands' own axes, before any table is read.
void require_fitting_sizes(const Operands& operands) {
  const auto& [q, k, v] = operand_fields;
  const auto shown = [&](const OperandField& a, const OperandField& b) {
    const auto one = [&](const OperandField& x) {
      return fmt::format("{} is {}", x.name, format_dims((operands.*x.tensor).shape()));
    };
    const std::string_view first = form_of(operands.storage, a.tokens).axes;
    const std::string_view second = form_of(operands.storage, b.tokens).axes;
    return fmt::format("as ({}), {} and{} {}", first, one(a), first == second ? "" : fmt::format(", as ({}),", second),
                       one(b));
  };
  const auto require_same = [&](int from_end, std::string_view what, const OperandField& a, const OperandField& b) {
    const auto size = [&](const OperandField& x) { return (operands.*x.tensor).shape().end()[-from_end]; };
    if (size(a) == size(b)) return;
    throw InputError(
        fmt::format("{} must have {}'s {} ({}), got {}: {}", a.name, b.name, what, size(b), size(a), shown(a, b)));
  };
  const bool dense_keys = !is_scattered(operands.storage, Tokens::keys);
  if (dense_keys && !operands.storage.cu_seqlens_q) require_same(4, "batch size", k, q);
  require_same(1, "head dim", k, q);
  if (operands.k.rank() == 4) require_same(4, dense_keys ? "batch size" : "page count", v, k);
  require_same(3, dense_keys ? "head count" : operands.storage.block_table ? "page size" : "token count", v, k);
  require_same(2, dense_keys ? "length" : "head count", v, k);
  const Index kv_heads = operands.k.size(form_of(operands.storage, Tokens::keys).heads);
  if (operands.q.size(1) % kv_heads == 0) return;
  throw InputError(
      fmt::format("k's head count must divide q's ({}), got {}: {}", operands.q.size(1), kv_heads, shown(q, k)));
}

Tensor as_int32(const std::vector<Index>& entries, const Dims& shape) {
  Tensor table = Tensor::zeros(DType::i32, shape);
  std::ranges::transform(entries, table.data<std::int32_t>(), [](Index entry) {
    return static_cast<std::int32_t>(std::clamp<Index>(entry, INT32_MIN, INT32_MAX));
  });
  return table;
}

/// Replaces the table with a copy in int32, so that what was validated is what is used. Returns its entries.
std::vector<Index> take_table(std::string_view name, Tensor& table, int rank, std::string_view axes, Index rows = -1) {
  if (is_float(table.dtype()) || table.dtype() == DType::boolean) {
    throw InputError(fmt::format("{} must hold integers, got {}", name, dtype_name(table.dtype())));
  }
  if (table.rank() != rank || (rows >= 0 && table.size(0) != rows)) {
    throw InputError(fmt::format("{} must have the shape ({}){}, got {}", name, axes,
                                 rows >= 0 ? fmt::format(" with {} in its first axis", rows) : "",
                                 format_dims(table.shape())));
  }
  require_memory(name, 12 * static_cast<double>(table.numel()));
  std::vector<Index> entries = integer_values(table);
  table = as_int32(entries, table.shape());
  return entries;
}

/// The lengths that offsets give. `tokens` is where they end, or -1.
std::vector<Index> take_offsets(std::string_view name, Tensor& table, Index tokens, Index batch = -1) {
  const std::vector<Index> starts = take_table(name, table, 1, "sequences + 1", batch < 0 ? -1 : batch + 1);
  if (starts.size() < 2) throw InputError(fmt::format("{} must have at least 2 entries, got {}", name, starts.size()));
  if (starts[0] != 0) throw InputError(fmt::format("{}[0] must be 0, got {}", name, starts[0]));
  const Index most = std::min<Index>(tokens < 0 ? INT32_MAX : tokens, INT32_MAX);
  std::vector<Index> lengths;
  for (std::size_t i = 1; i < starts.size(); ++i) {
    if (starts[i] < starts[i - 1] || starts[i] > most) {
      throw InputError(fmt::format("{}[{}] must be from the entry before it ({}) to {}{}, got {}", name, i,
                                   starts[i - 1], tokens >= 0 ? "the number of tokens, " : "", most, starts[i]));
    }
    lengths.push_back(starts[i] - starts[i - 1]);
  }
  if (tokens < 0 || starts.back() == tokens) return lengths;
  throw InputError(
      fmt::format("{}[{}] must be the number of tokens ({}), got {}. If the rest are padding, slice them off", name,
                  lengths.size(), tokens, starts.back()));
}

void require_pages(const std::vector<Index>& table, const std::vector<Index>& keys, const Tensor& pool) {
  const Index columns = std::ssize(table) / std::ssize(keys);
  for (Index b = 0; b < std::ssize(keys); ++b) {
    for (Index i = 0; i < ceil_div(keys[b], pool.size(1)); ++i) {
      const Index page = table[b * columns + i];
      if (page >= 0 && page < std::min<Index>(pool.size(0), INT32_MAX)) continue;
      throw InputError(
          fmt::format("block_table[{}, {}] must be one of the {} pages, from 0 up, got {}", b, i, pool.size(0), page));
    }
  }
}

/// The keys in use of each sequence, and the length to which they are padded.
std::pair<std::vector<Index>, Index> take_key_tables(Storage& storage, const Tensor& k, Index batch) {
  std::vector<Index> room(batch, k.size(2));
  std::vector<Index> pages;
  std::optional<std::vector<Index>> keys;
  if (storage.cu_seqlens_k) {
    const Index tokens = storage.block_table ? -1 : k.size(0);
    keys = room = take_offsets("cu_seqlens_k", *storage.cu_seqlens_k, tokens, batch);
  }
  if (storage.kv_lengths) keys = take_table("kv_lengths", *storage.kv_lengths, 1, "sequences", batch);
  if (storage.block_table) {
    if (!keys) throw InputError("block_table needs kv_lengths, the keys in use of each sequence");
    pages = take_table("block_table", *storage.block_table, 2, "sequences, pages", batch);
    const Index slots = storage.block_table->size(1) * std::min<Index>(k.size(1), INT32_MAX);
    for (Index b = 0; b < batch && storage.cu_seqlens_k; ++b) {
      if ((*keys)[b] <= room[b]) continue;
      throw InputError(fmt::format("kv_lengths[{}] must not exceed the {} keys that cu_seqlens_k gives it, got {}", b,
                                   room[b], (*keys)[b]));
    }
    room.assign(batch, slots);
  } else if (!storage.cu_seqlens_k && k.size(0) != batch) {
    throw InputError(fmt::format("k must have a batch entry for each sequence ({}), got {}", batch, k.size(0)));
  }
  for (Index b = 0; keys && b < batch; ++b) {
    const Index most = std::min<Index>(room[b], INT32_MAX);
    if ((*keys)[b] >= 0 && (*keys)[b] <= most) continue;
    throw InputError(fmt::format("{} must be from 0 to the {} keys that {} holds for it, got {}",
                                 storage.kv_lengths ? fmt::format("kv_lengths[{}]", b)
                                                    : fmt::format("cu_seqlens_k[{}] - cu_seqlens_k[{}]", b + 1, b),
                                 most, storage.block_table ? "block_table" : "k", (*keys)[b]));
  }
  if (!storage.block_table) return {keys.value_or(room), std::max<Index>(std::ranges::max(room), 1)};
  require_pages(pages, *keys, k);
  storage.cu_seqlens_k.reset();
  storage.kv_lengths = as_int32(*keys, {batch});
  return {*keys, std::max<Index>(std::ranges::max(*keys), 1)};
}

void take_descale(Operands& operands, const OperandField& field, const Shape& shape) {
  std::optional<Tensor>& descale = operands.storage.*field.descale;
  if (!descale) return;
  const Dims dims{shape.batch, shape.kv_heads};
  if (!is_float(descale->dtype()) || (descale->numel() != 1 && !descale->broadcasts_to(dims))) {
    throw InputError(fmt::format(
        "{}_descale must be a number, or floating point with the shape (sequences, KV heads) = {}, got {} {}",
        field.name, format_dims(dims), dtype_name(descale->dtype()), format_dims(descale->shape())));
  }
  const bool is_number = descale->numel() == 1;
  const std::vector<double> values = (is_number ? descale->reshaped({}) : *descale).broadcast_to(dims).values();
  for (Index i = 0; i < std::ssize(values); ++i) {
    const auto is_valid = [](double x) { return x > 0 && std::isfinite(x); };
    if (is_valid(round_to(values[i], fp32_format))) continue;  // As every kernel gets it.
    throw InputError(fmt::format("{}_descale{} must be finite and above 0{}, got {}", field.name,
                                 is_number ? "" : format_dims({i / dims[1], i % dims[1]}),
                                 is_valid(values[i]) ? " in fp32" : "", values[i]));
  }
  descale = Tensor::from_values(DType::fp64, dims, values);
  const bool changes_nothing = std::ranges::count(values, 1.0) == std::ssize(values);
  if (changes_nothing && !is_quantised((operands.*field.tensor).dtype())) descale.reset();
}

}  // namespace

std::span<const StorageField> storage_fields() { return storage_members; }

Resolved resolve(Operands operands) {
  // Beside a quantised q, a plain k or v shows the dtype.
  for (const Tensor* tensor : {&operands.v, &operands.k, &operands.q}) {
    if (!is_quantised(tensor->dtype())) operands.dtype = tensor->dtype();
  }
  for (const OperandField& field : operand_fields) require_operand(operands, field);
  require_fitting_sizes(operands);
  auto& [q, k, v, storage, dtype] = operands;
  Lengths lengths;
  lengths.queries = storage.cu_seqlens_q ? take_offsets("cu_seqlens_q", *storage.cu_seqlens_q, q.size(0))
                                         : std::vector<Index>(q.size(0), q.size(2));
  Shape shape{.batch = std::ssize(lengths.queries),
              .q_heads = q.size(1),
              .kv_heads = k.size(form_of(storage, Tokens::keys).heads),
              .q_len = std::ranges::max(lengths.queries),
              .head_dim = q.shape().back(),
              .value_dim = v.shape().back()};
  std::tie(lengths.keys, shape.kv_len) = take_key_tables(storage, k, shape.batch);
  if (storage.cu_seqlens_q || storage.cu_seqlens_k || storage.kv_lengths) {
    shape.lengths = std::make_shared<const Lengths>(std::move(lengths));
  }
  for (const OperandField& field : operand_fields) take_descale(operands, field, shape);
  return {std::move(operands), shape};
}

}  // namespace attnparity::inline call
