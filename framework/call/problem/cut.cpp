#include "framework/call/problem/cut.hpp"

#include <fmt/format.h>

#include <array>
#include <memory>
#include <utility>

#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"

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
Tensor cut_tensor(const Tensor& tensor, const std::vector<Stretch>& box) {
  Tensor view = tensor;
  for (int axis = 0; const Stretch& stretch : box) view = view.sliced(axis++, stretch.begin, stretch.end);
  return has_gaps(tensor) ? view : packed(view.unbroadcast(), memory_order(tensor)).broadcast_to(view.shape());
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

Problem cut_problem(const Problem& problem, const Cut& cut) {
  const auto& [batches, heads, rows, keys, head_dim, value_dim] = cut;
  const Stretch kv_heads{problem.shape().kv_head(heads.begin), problem.shape().kv_head(heads.end - 1) + 1};
  const Problem part(cut_tensor(problem.q(), {batches, heads, rows, {0, head_dim}}),
                     cut_tensor(problem.k(), {batches, kv_heads, keys, {0, head_dim}}),
                     cut_tensor(problem.v(), {batches, kv_heads, keys, {0, value_dim}}),
                     problem.mask().is_given() ? std::optional(CutRule::of(problem.mask(), cut)) : std::nullopt,
                     cut_terms(problem.terms(), cut));
  return problem.dout() ? part.with_dout(cut_tensor(*problem.dout(), {batches, heads, rows, {0, value_dim}})) : part;
}

}  // namespace attnparity::inline call
