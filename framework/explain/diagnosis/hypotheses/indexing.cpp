#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "framework/call/problem/edits.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

using Pair = std::pair<RowId, Index>;

/// Where a backend looked for a pair's mask or bias.
struct Misreading {
  std::string how;
  std::function<Pair(const RowId&, Index)> source;
  bool transposes = false;
};

std::vector<Misreading> misreadings(const Shape& shape) {
  std::vector<Misreading> all;
  const auto from_row = [&](bool applies, std::string how, const auto& row_of) {
    if (applies) all.push_back({std::move(how), [=](const RowId& at, Index j) { return Pair{row_of(at), j}; }});
  };
  const Index group = shape.q_heads / shape.kv_heads;
  const bool both = shape.batch > 1 && shape.q_heads > 1;
  from_row(shape.batch > 1, "taken from batch 0", [](RowId at) { return RowId{0, at.h, at.i}; });
  from_row(shape.q_heads > 1, "taken from head 0", [](RowId at) { return RowId{at.b, 0, at.i}; });
  from_row(both, "taken from batch 0 and head 0", [](RowId at) { return RowId{0, 0, at.i}; });
  from_row(shape.q_len > 1, "taken from query 0", [](RowId at) { return RowId{at.b, at.h, 0}; });
  from_row(group > 1, "indexed by the KV head", [=](RowId at) { return RowId{at.b, at.h / group, at.i}; });
  from_row(both, "indexed with batch and head swapped", [=](RowId at) {
    const Index flat = at.h * shape.batch + at.b;
    return RowId{flat / shape.q_heads, flat % shape.q_heads, at.i};
  });
  all.push_back({"transposed",
                 [=](const RowId& at, Index j) {
                   const Index flat = j * shape.q_len + at.i;
                   return Pair{{at.b, at.h, flat / shape.kv_len}, flat % shape.kv_len};
                 },
                 true});
  if (shape.q_len == shape.kv_len) return all;
  all.push_back({"transposed",
                 [=](const RowId& at, Index j) {
                   return j < shape.q_len && at.i < shape.kv_len ? Pair{{at.b, at.h, j}, at.i} : Pair{at, j};
                 },
                 true});
  return all;
}

void misread(RowCall& call, const Misreading& misreading, const Mask* mask, const Tensor* bias) {
  for (Index j = 0; j < call.key_count(); ++j) {
    const auto [row, key] = misreading.source(call.at, j);
    if (mask != nullptr) call.visible[j] = mask->visible(row.b, row.h, row.i, key) ? 1 : 0;
    if (bias == nullptr) continue;
    const double entry = bias->at({row.b, row.h, row.i, key});
    call.bias[j] = hides(entry, *bias) ? 0 : entry;
    if (hides(entry, *bias)) call.visible[j] = 0;
  }
}

/// The KV head that leaves a tenth of the size of the row's error or less, or else the right one.
Index best_kv_head(Search& search, const WeighedRow& row) {
  std::pair best(row.baseline / (10 * 10), search.shape.kv_head(row.call.at.h));
  RowCall call = row.call;
  for (Index head = 0; head < search.shape.kv_heads; ++head) {
    search.reader.use_kv_head(call, head);
    best = std::min(best, {Misfit().of(row, call), head});
  }
  return best.second;
}

/// A tensor as a backend addresses it: token j of head h is row h * per_head + j * per_token of a sequence of `source`.
struct View {
  Tensor source;
  Index per_head = source.size(2);
  Index per_token = 1;
  std::shared_ptr<std::map<std::pair<Index, Index>, HeadMatrix>> heads =
      std::make_shared<decltype(heads)::element_type>();

  RowId place_of(const RowId& at) const {
    const Index number = at.h * per_head + at.i * per_token;
    return {at.b, number / source.size(2), number % source.size(2)};
  }

  void read(const RowId& at, std::span<double> row) const {
    const auto [b, h, i] = place_of(at);
    source.read({b, h, i}, row);
  }

  const HeadMatrix& head(Index b, Index h, Index length) const {
    if (const auto known = heads->find({b, h}); known != heads->end()) return known->second;
    const Tensor copy = Tensor::zeros(source.dtype(), {1, 1, length, source.size(3)});
    for (Index j = 0; j < length; ++j) {
      const RowId from = place_of({b, h, j});
      copy.assign_row({0, 0, j}, source, {from.b, from.h, from.i});
    }
    return heads->try_emplace({b, h}, copy).first->second;
  }
};

View with_strides(const Tensor& tensor, const Dims& strides) {
  return {Tensor(std::make_shared<Tensor>(tensor), tensor.bytes(), tensor.dtype(), tensor.shape(), strides)};
}

std::optional<View> without_strides(const Tensor& tensor) {
  if (tensor.is_contiguous() || tensor.extent().end_elems < tensor.numel()) return std::nullopt;
  return with_strides(tensor, row_major_strides(tensor.shape()));
}

std::optional<View> with_unit_stride(const Tensor& tensor) {
  if (tensor.stride(3) <= 1) return std::nullopt;  // A smaller stride stays inside the view's extent.
  return with_strides(tensor, {tensor.stride(0), tensor.stride(1), tensor.stride(2), 1});
}

bool has_both_axes(const Tensor& tensor) { return tensor.size(1) > 1 && tensor.size(2) > 1; }

std::optional<View> as_bshd(const Tensor& tensor) {
  if (!has_both_axes(tensor)) return std::nullopt;
  return View{tensor, 1, tensor.size(1)};
}

std::optional<View> from_bshd(const Tensor& tensor) {
  if (!has_both_axes(tensor) || tensor.size(1) == tensor.size(2)) return std::nullopt;
  return View{tensor.permuted({0, 2, 1, 3}), tensor.size(2)};
}

/// Addresses those of q, k, v and out whose bits are set in `chosen` through their `views`.
void offer_views(Search& search, const std::array<std::optional<View>, 4>& views, unsigned chosen,
                 std::string_view how) {
  const auto moved = [=](std::size_t i) { return (chosen >> i & 1) != 0; };
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (moved(i)) names.emplace_back(std::array{"q", "k", "v", "out"}[i]);
  }
  const auto edit = [=, &search](RowCall& call) {
    const auto [b, h, i] = call.at;
    const Index head = search.shape.kv_head(h);
    if (moved(0)) views[0]->read(call.at, call.query);
    if (moved(3)) views[3]->read(call.at, call.got);
    call.attend_to(moved(1) ? views[1]->head(b, head, search.shape.kv_len) : *call.keys,
                   moved(2) ? views[2]->head(b, head, search.shape.kv_len) : *call.values);
  };
  search.offer(fmt::format("The memory of {} is addressed {}.", fmt::join(names, ", "), how), edit, Proof::blanks);
}

/// The heads are taken for the sequence, so a query attends to the KV heads of one token.
void offer_swapped_axes(Search& search) {
  const Shape& shape = search.shape;
  if (shape.q_len % shape.kv_len != 0) return;
  const auto edit = [&](RowCall& call, bool masked) {
    const auto [b, h, i] = call.at;
    const Index token = i / (shape.q_len / shape.kv_len);
    call.attend_to(search.reader.head(search.problem.k().permuted({0, 2, 1, 3}), b, token),
                   search.reader.head(search.problem.v().permuted({0, 2, 1, 3}), b, token));
    call.bias.assign(shape.kv_heads, 0);
    call.visible.resize(shape.kv_heads);
    for (Index j = 0; j < shape.kv_heads; ++j)
      call.visible[j] =
          !masked || (h < shape.q_len && j < shape.kv_len ? search.problem.mask().visible(b, 0, h, j) : j <= h) ? 1 : 0;
    call.used_keys = shape.kv_heads;
    call.later_steps = nullptr;
  };
  for (const bool masked : {false, true}) {
    search.offer("The output fits the other layout, with heads and sequence swapped (bshd for bhsd, or the reverse).",
                 [=](RowCall& call) { edit(call, masked); });
  }
}

}  // namespace

void propose_mask_misindexed(Search& search) {
  const Mask& mask = search.problem.mask();
  const std::optional<Tensor>& bias = search.problem.terms().bias;
  for (const Misreading& misreading : misreadings(search.shape)) {
    const auto offer = [&](std::string_view what, const Mask* own_mask, const Tensor* own_bias) {
      const auto edit = [=](RowCall& call) { misread(call, misreading, own_mask, own_bias); };
      search.offer(fmt::format("The {} {}.", what, misreading.how), edit);
      if (!misreading.transposes || own_mask == nullptr) return;
      search.offer(fmt::format("The {} transposed, under a causal mask that is not.", what), [=](RowCall& call) {
        edit(call);
        reweigh(call, {{.begin = 1, .end = KeyRun::open, .anchor = KeyRun::Anchor::query}});
      });
    };
    if (bias) offer("bias is", nullptr, &*bias);
    if (search.problem.stated_mask()) offer("mask is", &mask, nullptr);
    if (bias) offer("mask and the bias are", &mask, &*bias);
  }
}

void propose_gqa_mapping(Search& search) {
  const Shape& shape = search.shape;
  const std::vector<WeighedRow> suspects = search.suspects();
  if (shape.kv_heads == 1 || suspects.empty() || suspects[0].call.key_count() != shape.kv_len) return;
  const Index group = shape.q_heads / shape.kv_heads;
  search.offer(fmt::format("Query head h reads KV head h mod {}, not h / {}.", shape.kv_heads, group),
               [&](RowCall& call) { search.reader.use_kv_head(call, call.at.h % shape.kv_heads); });
  if (best_kv_head(search, suspects[0]) == shape.kv_head(suspects[0].call.at.h)) return;
  std::map<Index, Index> map;
  for (const WeighedRow& row : search.sample()) {
    if (row.wrong && !map.contains(row.call.at.h)) map[row.call.at.h] = best_kv_head(search, row);
  }
  search.offer(fmt::format("Query heads [{}] read KV heads [{}], not h / {}.", fmt::join(std::views::keys(map), ", "),
                           fmt::join(std::views::values(map), ", "), group),
               [&search, map](RowCall& call) {
                 if (map.contains(call.at.h)) search.reader.use_kv_head(call, map.at(call.at.h));
               });
}

void propose_layout(Search& search) {
  const Problem& problem = search.problem;
  if (is_plain(problem)) offer_swapped_axes(search);
  const auto is_a_copy = [&](const OperandField& field) {
    return is_scattered(problem.stored().storage, field.tokens) || is_scaled(problem.stored(), field);
  };
  if (std::ranges::any_of(operand_fields, is_a_copy)) return;  // Its strides are ours, and the kernel never saw them.
  // Each gives nothing where it would change nothing, or leave the memory that the view is known to own.
  for (const auto& [view, how] :
       {std::pair(&without_strides, "as if it were contiguous: its strides are ignored"),
        {&with_unit_stride, "as if its channels were adjacent: their stride is ignored"},
        {&as_bshd, "as (batch, sequence, heads, dim), while it holds (batch, heads, sequence, dim)"},
        {&from_bshd, "as (batch, heads, sequence, dim), while it holds (batch, sequence, heads, dim)"}}) {
    const std::array views{view(problem.q()), view(problem.k()), view(problem.v()), view(search.failure.outputs.out)};
    unsigned possible = 0;
    for (std::size_t i = 0; i < views.size(); ++i) possible |= views[i] ? 1U << i : 0;
    std::set<unsigned> tried{0};
    for (const unsigned wanted : {0b1111U, 0b0111U, 0b1000U, 0b0110U, 0b0001U, 0b0010U, 0b0100U}) {
      if (tried.insert(wanted & possible).second) offer_views(search, views, wanted & possible, how);
    }
  }
}

}  // namespace attnparity::inline explain
