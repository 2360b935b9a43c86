#include "framework/explain/shrink.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <ranges>

#include "framework/call/problem/edits.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline explain {
namespace {

/// Most kernels take no fewer channels, and with fewer, unlike faults begin to give the same output.
constexpr Index fewest_channels = 8;

enum class Axis { batches, kv_heads, heads_in_group, tokens, rows, keys };
enum class End { back, front };

/// How many units the axis has.
Index length_of(Axis axis, const Shape& shape) {
  switch (axis) {
    case Axis::batches:
      return shape.batch;
    case Axis::kv_heads:
      return shape.kv_heads;
    case Axis::heads_in_group:
      return shape.kv_heads == 1 ? shape.q_heads : 1;
    case Axis::tokens:
      return std::min(shape.q_len, shape.kv_len);
    case Axis::rows:
      return shape.q_len;
    case Axis::keys:
      break;
  }
  return shape.kv_len;
}

/// Tokens are rows and keys together, which keeps a causal mask causal in either alignment.
Cut without(Index count, Axis axis, End end, const Shape& shape) {
  Cut cut = Cut::whole(shape);
  const auto trim = [&](Stretch& stretch, Index by) { end == End::back ? stretch.end -= by : stretch.begin += by; };
  if (axis == Axis::batches) trim(cut.batches, count);
  if (axis == Axis::kv_heads) trim(cut.heads, count * (shape.q_heads / shape.kv_heads));
  if (axis == Axis::heads_in_group) trim(cut.heads, count);
  if (axis == Axis::tokens || axis == Axis::rows) trim(cut.rows, count);
  if (axis == Axis::tokens || axis == Axis::keys) trim(cut.keys, count);
  return cut;
}

class Shrinker {
 public:
  Shrinker(const Problem& problem, const StillFails& still_fails, double small_enough)
      : best_{problem, Cut::whole(problem.shape())}, still_fails_(still_fails), small_enough_(small_enough) {}

  /// Takes away powers of two, the largest first: that keeps a length's remainder by any smaller tile.
  void trim(std::initializer_list<Axis> axes) {
    for (const Axis axis : axes) {
      for (auto count = static_cast<Index>(std::bit_floor<std::uint64_t>(length_of(axis, shape()))); count > 0;
           count /= 2) {
        for (const End end : {End::back, End::front}) {
          if (count < length_of(axis, shape())) try_cut(without(count, axis, end, shape()));
        }
      }
    }
  }

  void drop_features() {
    if (problem().stated_mask()) try_without("the mask", with_mask(problem(), std::nullopt));
    for (const ScoreField& field : score_fields() | std::views::reverse) {
      ScoreTerms terms = problem().terms();
      if (!field.is_optional() || !field.is_in(terms)) continue;
      field.remove_from(terms);
      try_without(field.noun, with_terms(problem(), terms));
    }
    if (!is_contiguous(problem())) try_without("its strides", with_packed_inputs(problem(), {0, 1, 2, 3}));
  }

  /// Both together, since many kernels need them equal.
  void halve_channels() {
    for (bool halved = true; halved;) {
      Cut cut = Cut::whole(shape());
      for (Index* dim : {&cut.head_dim, &cut.value_dim})
        *dim = std::min(*dim, round_up(ceil_div(*dim, 2), fewest_channels));
      halved = cut != Cut::whole(shape()) && try_cut(cut);
    }
  }

  const Shrunk& best() const { return best_; }

 private:
  const Problem& problem() const { return best_.problem; }
  const Shape& shape() const { return best_.problem.shape(); }

  bool try_cut(const Cut& cut) {
    if (work_of(shape()) <= small_enough_ || !holds_a_query(shape(), cut)) return false;
    const Problem smaller = cut_problem(problem(), cut);
    if (!still_fails_(smaller)) return false;
    best_.problem = smaller;
    best_.cut = best_.cut.then(cut);
    return true;
  }

  void try_without(std::string_view feature, const Problem& plainer) {
    // A bias that hides keys brings its mask back.
    if (std::ranges::count(best_.dropped, feature) > 0 || !still_fails_(plainer)) return;
    best_.problem = plainer;
    best_.dropped.emplace_back(feature);
  }

  Shrunk best_;
  const StillFails& still_fails_;
  double small_enough_;
};

}  // namespace

double work_of(const Shape& shape) {
  return static_cast<double>(shape.batch) * shape.q_heads * shape.q_len * shape.kv_len *
         (shape.head_dim + shape.value_dim);
}

Shrunk shrink(const Problem& problem, const StillFails& still_fails) {
  using enum Axis;
  Shrinker shrinker(problem, still_fails, 0);
  shrinker.trim({batches, kv_heads, heads_in_group, tokens});
  shrinker.drop_features();
  shrinker.trim({rows, keys});
  shrinker.halve_channels();
  return shrinker.best();
}

Shrunk narrow(const Problem& problem, const StillFails& still_fails, double small_enough) {
  using enum Axis;
  Shrinker shrinker(problem, still_fails, small_enough);
  shrinker.trim({batches, kv_heads, heads_in_group, rows, tokens});
  return shrinker.best();
}

}  // namespace attnparity::inline explain
