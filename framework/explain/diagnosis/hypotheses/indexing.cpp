#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "framework/call/problem/edits.hpp"
#include "framework/explain/diagnosis/hypotheses/proposals.hpp"

namespace attnparity::inline explain {
namespace {

struct Pair {
  RowId row;
  Index key;
};

/// Where a backend looked for a pair's mask or bias.
struct Misreading {
  std::string how;
  std::function<Pair(const RowId&, Index)> source;
};

std::vector<Misreading> misreadings(const Shape& shape) {
  std::vector<Misreading> all;
  const auto from_row = [&](bool applies, std::string how, auto row_of) {
    if (applies) all.push_back({std::move(how), [=](const RowId& at, Index j) { return Pair{row_of(at), j}; }});
  };
  const Index group = shape.q_heads / shape.kv_heads;
  const bool both = shape.batch > 1 && shape.q_heads > 1;
  from_row(shape.batch > 1, "taken from batch 0", [](RowId at) { return RowId{0, at.h, at.i}; });
  from_row(shape.q_heads > 1, "taken from head 0", [](RowId at) { return RowId{at.b, 0, at.i}; });
  from_row(both, "taken from batch 0 and head 0", [](RowId at) { return RowId{0, 0, at.i}; });
  from_row(group > 1, "indexed by the KV head", [=](RowId at) { return RowId{at.b, at.h / group, at.i}; });
  from_row(both, "indexed with batch and head swapped", [=](RowId at) {
    const Index flat = at.h * shape.batch + at.b;
    return RowId{flat / shape.q_heads, flat % shape.q_heads, at.i};
  });
  all.push_back({"transposed", [=](const RowId& at, Index j) {
                   const Index flat = j * shape.q_len + at.i;
                   return Pair{{at.b, at.h, flat / shape.kv_len}, flat % shape.kv_len};
                 }});
  if (shape.q_len == shape.kv_len) return all;
  all.push_back({"transposed", [=](const RowId& at, Index j) {
                   return j < shape.q_len && at.i < shape.kv_len ? Pair{{at.b, at.h, j}, at.i} : Pair{at, j};
                 }});
  return all;
}

void misread_mask(RowCall& call, const Mask& mask, const Misreading& misreading) {
  for (Index j = 0; j < call.key_count(); ++j) {
    const auto [row, key] = misreading.source(call.at, j);
    call.visible[j] = mask.visible(row.b, row.h, row.i, key) ? 1 : 0;
  }
}

void misread_bias(RowCall& call, const Tensor& bias, const Misreading& misreading) {
  for (Index j = 0; j < call.key_count(); ++j) {
    const auto [row, key] = misreading.source(call.at, j);
    const double entry = bias.at({row.b, row.h, row.i, key});
    call.bias[j] = hides(entry, bias) ? 0 : entry;
    if (hides(entry, bias)) call.visible[j] = 0;
  }
}

void use_kv_head(Search& search, RowCall& call, Index head) {
  const Problem& problem = search.problem();
  call.attend_to(search.reader().keys(problem.k(), call.at.b, head),
                 search.reader().values(problem.v(), call.at.b, head));
}

/// The KV head that gives the backend's output to within a tenth of its size, or else the right one.
Index best_kv_head(Search& search, RowCall call) {
  std::pair best(sum_of_squares(call.got) / 100, search.shape().kv_head(call.at.h));
  Prediction prediction;
  for (Index head = 0; head < search.shape().kv_heads; ++head) {
    use_kv_head(search, call, head);
    prediction.compute(call);
    std::ranges::transform(prediction.out, call.got, prediction.out.begin(), std::minus{});
    if (const double misfit = sum_of_squares(prediction.out); misfit < best.first) best = {misfit, head};
  }
  return best.second;
}

/// Another way to find a tensor's elements in memory. It gives nothing where that would change nothing, or leave the
/// memory that the view is known to own.
struct Addressing {
  std::string_view how;
  std::optional<Tensor> (*view)(const Tensor&);
};

std::optional<Tensor> without_strides(const Tensor& tensor) {
  if (tensor.is_contiguous() || tensor.extent().end_elems < tensor.numel()) return std::nullopt;
  return Tensor(std::make_shared<Tensor>(tensor), tensor.bytes(), tensor.dtype(), tensor.shape(),
                row_major_strides(tensor.shape()));
}

std::optional<Tensor> with_unit_stride(const Tensor& tensor) {
  Dims strides = tensor.strides();
  strides.back() = 1;
  Tensor view(std::make_shared<Tensor>(tensor), tensor.bytes(), tensor.dtype(), tensor.shape(), strides);
  if (tensor.stride(3) <= 1) return std::nullopt;  // A smaller stride stays inside the view's extent.
  return view;
}

bool has_both_axes(const Tensor& tensor) { return tensor.size(1) > 1 && tensor.size(2) > 1; }

std::optional<Tensor> as_bshd(const Tensor& tensor) {
  if (!has_both_axes(tensor)) return std::nullopt;
  return tensor.reshaped({tensor.size(0), tensor.size(2), tensor.size(1), tensor.size(3)}).permuted({0, 2, 1, 3});
}

std::optional<Tensor> from_bshd(const Tensor& tensor) {
  if (!has_both_axes(tensor) || tensor.size(1) == tensor.size(2)) return std::nullopt;
  return tensor.permuted({0, 2, 1, 3}).reshaped(tensor.shape());
}

/// Views of q, k, v and out; nothing for one that is addressed as it should be.
using Views = std::array<std::optional<Tensor>, 4>;

void offer_views(Search& search, const Views& views, std::string_view how) {
  constexpr std::array names{"q", "k", "v", "out"};
  std::vector<std::string_view> moved;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i]) moved.emplace_back(names[i]);
  }
  const Shape& shape = search.shape();
  const bool swapped = moved.size() == views.size() && shape.q_heads == shape.q_len && shape.kv_heads == shape.kv_len;
  const std::string text = swapped ? "The output fits the other layout, with heads and sequence swapped (bshd for "
                                     "bhsd, or the reverse). Their sizes are equal, so the shapes cannot tell."
                                   : fmt::format("The memory of {} is addressed {}.", fmt::join(moved, ", "), how);
  search.offer({text, [&search, views](RowCall& call) {
                  const auto [b, h, i] = call.at;
                  const Index head = search.shape().kv_head(h);
                  if (views[0]) views[0]->read({b, h, i}, call.query);
                  if (views[3]) views[3]->read({b, h, i}, call.got);
                  call.attend_to(views[1] ? search.reader().keys(*views[1], b, head) : *call.keys,
                                 views[2] ? search.reader().values(*views[2], b, head) : *call.values);
                }});
}

}  // namespace

void propose_mask_misindexed(Search& search) {
  const Mask& mask = search.problem().mask();
  const std::optional<Tensor>& bias = search.problem().terms().bias;
  for (const Misreading& misreading : misreadings(search.shape())) {
    if (bias) {
      search.offer({fmt::format("The bias is {}.", misreading.how),
                    [=, &bias](RowCall& call) { misread_bias(call, *bias, misreading); }});
    }
    for (const bool with_bias : {false, true}) {
      if (with_bias ? !bias : !search.problem().mask().is_given()) continue;
      const auto edit = [=, &mask, &bias](RowCall& call) {
        misread_mask(call, mask, misreading);
        if (with_bias) misread_bias(call, *bias, misreading);
      };
      const std::string text = fmt::format("The mask {} {}", with_bias ? "and the bias are" : "is", misreading.how);
      search.offer({text + ".", edit});
      if (misreading.how != "transposed") continue;
      search.offer({text + ", under a causal mask that is not.", [=](RowCall& call) {
                      edit(call);
                      std::fill(call.visible.begin() + std::max<Index>(call.diagonal + 1, 0), call.visible.end(), 0);
                    }});
    }
  }
}

void propose_gqa_mapping(Search& search) {
  const Shape& shape = search.shape();
  const auto suspects = search.suspects(1);
  if (shape.kv_heads == 1 || suspects.empty()) return;
  const Index group = shape.q_heads / shape.kv_heads;
  search.offer({fmt::format("Query head h reads KV head h mod {}, not h / {}.", shape.kv_heads, group),
                [&](RowCall& call) { use_kv_head(search, call, call.at.h % shape.kv_heads); }});
  if (best_kv_head(search, *suspects[0]) == shape.kv_head(suspects[0]->at.h)) return;
  std::map<Index, Index> map;
  std::vector<Index> heads;
  std::vector<Index> read;
  for (const RowCall& call : search.row_of_each_head()) {
    heads.push_back(call.at.h);
    read.push_back(map[call.at.h] = best_kv_head(search, call));
  }
  search.offer(
      {fmt::format("Query heads {} read KV heads {}, not h / {}.", format_dims(heads), format_dims(read), group),
       [&search, map](RowCall& call) { use_kv_head(search, call, map.at(call.at.h)); }});
}

void propose_layout(Search& search) {
  const Problem& problem = search.problem();
  for (const Addressing& addressing :
       {Addressing{"as if it were contiguous: its strides are ignored", without_strides},
        Addressing{"as if its channels were adjacent: their stride is ignored", with_unit_stride},
        Addressing{"as (batch, sequence, heads, dim), while it holds (batch, heads, sequence, dim)", as_bshd},
        Addressing{"as (batch, heads, sequence, dim), while it holds (batch, sequence, heads, dim)", from_bshd}}) {
    const Views all{addressing.view(problem.q()), addressing.view(problem.k()), addressing.view(problem.v()),
                    addressing.view(search.out())};
    std::vector<unsigned> tried{0};
    for (const unsigned wanted : {0b1111U, 0b0111U, 0b1000U, 0b0110U, 0b0001U, 0b0010U, 0b0100U}) {
      Views views;
      unsigned chosen = 0;
      for (std::size_t i = 0; i < all.size(); ++i) {
        if ((wanted >> i & 1) == 0 || !all[i]) continue;
        views[i] = all[i];
        chosen |= 1U << i;
      }
      if (std::ranges::find(tried, chosen) != tried.end()) continue;
      tried.push_back(chosen);
      offer_views(search, views, addressing.how);
    }
  }
}

}  // namespace attnparity::inline explain
