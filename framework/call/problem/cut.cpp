#include "framework/call/problem/cut.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>
#include <ranges>
#include <utility>

#include "framework/call/mask/integers.hpp"
#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/call/storage/padding.hpp"
#include "framework/call/storage/pages.hpp"

namespace attnparity::inline call {
namespace {

class CutRule final : public MaskRule {
 public:
  CutRule(Mask whole, const Cut& cut) : whole_(std::move(whole)), cut_(cut) {}

  bool visible(Index b, Index h, Index q_idx, Index kv_idx) const override {
    return whole_.visible(cut_.batches.begin + b, cut_.heads.begin + h, cut_.rows.begin + q_idx,
                          cut_.keys.begin + kv_idx);
  }
  Coverage bound(const MaskRegion& region) const override {
    return whole_.rule().bound({cut_.batches.begin + region.b, cut_.heads.begin + region.h,
                                cut_.rows.begin + region.q_begin, cut_.rows.begin + region.q_end,
                                cut_.keys.begin + region.kv_begin, cut_.keys.begin + region.kv_end});
  }
  bool varies_by_batch() const override { return cut_.batches.size() > 1 && whole_.rule().varies_by_batch(); }
  bool varies_by_head() const override { return cut_.heads.size() > 1 && whole_.rule().varies_by_head(); }
  MaskTraits traits() const override { return whole_.rule().traits(); }
  std::string describe() const override { return "a part of " + whole_.rule().describe(); }

  static Mask of(const Mask& mask, const Cut& cut) {
    const auto* earlier = dynamic_cast<const CutRule*>(&mask.rule());
    return {{cut.batches.size(), cut.heads.size(), cut.rows.size(), cut.keys.size()},
            earlier != nullptr ? std::make_shared<CutRule>(earlier->whole_, earlier->cut_.then(cut))
                               : std::make_shared<CutRule>(mask, cut)};
  }

 private:
  Mask whole_;
  Cut cut_;
};

/// `box` has a stretch for each axis.
Tensor sliced_to(Tensor view, const std::vector<Stretch>& box) {
  for (int axis = 0; const Stretch& stretch : box) view = view.sliced(axis++, stretch.begin, stretch.end);
  return view;
}

Tensor cut_tensor(const Tensor& tensor, const std::vector<Stretch>& box) {
  const Tensor view = sliced_to(tensor, box);
  return has_gaps(tensor) ? view : packed(view.unbroadcast(), memory_order(tensor)).broadcast_to(view.shape());
}

/// Of each sequence in the cut, how many of its `count` tokens lie in `span`.
std::vector<Index> counts_in(const Cut& cut, const Stretch& span, const std::function<Index(Index)>& count) {
  std::vector<Index> counts;
  for (Index b = cut.batches.begin; b < cut.batches.end; ++b)
    counts.push_back(std::clamp<Index>(count(b) - span.begin, 0, span.size()));
  return counts;
}

Storage cut_storage(const Resolved& call, const Cut& cut, const Stretch& kv_heads) {
  Storage storage = call.operands.storage;
  for (const auto& [offsets, tokens, span] : {std::tuple(&storage.cu_seqlens_q, Tokens::queries, cut.rows),
                                              std::tuple(&storage.cu_seqlens_k, Tokens::keys, cut.keys)}) {
    if (!*offsets) continue;
    const Tokens whose = tokens;
    *offsets = offsets_of(counts_in(cut, span, [&](Index b) { return stored_tokens(call, whose, b); }));
  }
  if (storage.kv_lengths)
    storage.kv_lengths = integer_list(counts_in(cut, cut.keys, [&](Index b) { return call.shape.keys(b); }));
  if (storage.block_table) storage.block_table = sliced_to(*storage.block_table, {cut.batches});
  for (const OperandField& field : operand_fields) {
    if (auto& descale = storage.*field.descale) descale = sliced_to(*descale, {cut.batches, kv_heads});
  }
  return storage;
}

Resolved cut_operands(const Resolved& call, const Cut& cut) {
  const Stretch kv_heads{call.shape.kv_head(cut.heads.begin), call.shape.kv_head(cut.heads.end - 1) + 1};
  const Storage& storage = call.operands.storage;
  Operands operands = call.operands;
  operands.storage = cut_storage(call, cut, kv_heads);
  const auto box_of = [&](const OperandField& field) -> std::vector<Stretch> {
    if (field.tokens == Tokens::queries) return {cut.batches, cut.heads, cut.rows, {0, cut.head_dim}};
    return {cut.batches, kv_heads, cut.keys, {0, field.tensor == &Operands::v ? cut.value_dim : cut.head_dim}};
  };
  // First as views, which hold the right tokens wherever sequences lose none, or paged ones only their last.
  std::vector<OperandField> moved;
  for (const OperandField& field : operand_fields) {
    Tensor& tensor = operands.*field.tensor;
    const std::vector<Stretch> box = box_of(field);
    const bool was_whole = tensor.numel() > 0 && !has_gaps(tensor);
    if (!is_scattered(storage, field.tokens)) {
      tensor = cut_tensor(tensor, box);
    } else if (cu_seqlens(storage, field.tokens)) {
      const auto start = [&](const Storage& of, Index b) {
        return static_cast<Index>(cu_seqlens(of, field.tokens)->at({b}));
      };
      const Index first = start(storage, cut.batches.begin);
      const Index end = first + start(operands.storage, cut.batches.size());
      tensor = sliced_to(tensor, {{first, end}, box[1], box[3]});
      if (was_whole && tensor.numel() > 0 && has_gaps(tensor)) tensor = packed(tensor, memory_order(tensor));
      if (end != start(storage, cut.batches.end)) moved.push_back(field);
    } else {
      tensor = tensor.sliced(2, kv_heads.begin, kv_heads.end).sliced(3, 0, box[3].end);
      if (was_whole && has_gaps(tensor)) tensor = copy_of_pool(call, tensor, tensor.dtype());
      if (cut.keys.begin > 0) moved.push_back(field);
    }
  }
  Resolved part = resolve(std::move(operands));
  // Keys that move would differ between the sequences that share a page.
  if (cut.keys.begin > 0 && storage.block_table && shares_pages(part)) part = with_ordered_pages(part);
  for (const OperandField& field : moved) {
    Tensor& tensor = part.operands.*field.tensor;
    const Tensor whole = padded(call, field.tokens, call.operands.*field.tensor);
    tensor = stored_as(part, field.tokens, sliced_to(whole, box_of(field)), tensor);
  }
  return part;
}

ScoreTerms cut_terms(ScoreTerms terms, const Cut& cut) {
  const std::array all{cut.batches, cut.heads, cut.rows, cut.keys};
  for (const ScoreField& field : score_fields()) {
    if (!field.is_in(terms)) continue;
    std::vector<Stretch> box;
    for (const char letter : field.axes) box.push_back(all[std::string_view("bhqk").find(letter)]);
    if (const auto array = field.as<ScoreField::Array>()) terms.*array = cut_tensor(*(terms.*array), box);
    if (const auto expression = field.as<ScoreField::Expression>()) {
      terms.*expression = (terms.*expression)->from({all[0].begin, all[1].begin, all[2].begin, all[3].begin});
    }
  }
  return terms;
}

std::string describe_stretch(const Stretch& stretch, std::string_view one, std::string_view many) {
  return stretch.size() == 1 ? fmt::format("{} {}", one, stretch.begin)
                             : fmt::format("{} {}-{}", many, stretch.begin, stretch.end - 1);
}

}  // namespace

Cut Cut::whole(const Shape& shape) {
  return {{0, shape.batch}, {0, shape.q_heads}, {0, shape.q_len}, {0, shape.kv_len}, shape.head_dim, shape.value_dim};
}

Cut Cut::then(const Cut& inner) const {
  Cut both = inner;
  for (const auto axis : {&Cut::batches, &Cut::heads, &Cut::rows, &Cut::keys}) {
    (both.*axis).begin += (this->*axis).begin;
    (both.*axis).end += (this->*axis).begin;
  }
  return both;
}

std::string Cut::describe() const {
  return fmt::format("{}, {}, {}, {}", describe_stretch(batches, "batch", "batches"),
                     describe_stretch(heads, "head", "heads"), describe_stretch(rows, "row", "rows"),
                     describe_stretch(keys, "key", "keys"));
}

bool holds_a_query(const Shape& shape, const Cut& cut) {
  return std::ranges::any_of(std::views::iota(cut.batches.begin, cut.batches.end),
                             [&](Index b) { return shape.queries(b) > cut.rows.begin; });
}

Problem cut_problem(const Problem& problem, const Cut& wanted) {
  const Resolved part = cut_operands(problem.resolved(), wanted);
  Cut cut = wanted;
  cut.rows.end = cut.rows.begin + part.shape.q_len;
  cut.keys.end = cut.keys.begin + part.shape.kv_len;
  const std::optional<Mask>& mask = problem.stated_mask();
  Problem smaller(part.operands, mask ? std::optional(CutRule::of(*mask, cut)) : std::nullopt,
                  cut_terms(problem.terms(), cut));
  if (std::optional<Dropout> dropout = problem.dropout()) {
    if (dropout->kept) dropout->kept = sliced_to(*dropout->kept, {cut.batches, cut.heads, cut.rows, cut.keys});
    smaller = smaller.with_dropout(*dropout);
  }
  if (!problem.dout()) return smaller;
  const std::vector box{cut.batches, cut.heads, cut.rows, {0, cut.value_dim}};
  return smaller.with_dout(problem.stored().storage.cu_seqlens_q ? sliced_to(*problem.dout(), box)
                                                                 : cut_tensor(*problem.dout(), box));
}

}  // namespace attnparity::inline call
