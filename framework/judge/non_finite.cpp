#include "framework/judge/non_finite.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "framework/call/mask/live_queries.hpp"
#include "framework/call/score/fields.hpp"
#include "framework/judge/evidence.hpp"

namespace attnparity::inline judge {
namespace {

bool is_non_finite(double x) { return !std::isfinite(x); }

/// Calls visit(row, values) for each row of a tensor, in row-major order.
void for_each_row(Tensor tensor, const std::function<void(Index, const std::vector<double>&)>& visit) {
  if (tensor.rank() > 4) tensor = tensor.reshaped({tensor.numel() / tensor.shape().back(), tensor.shape().back()});
  while (tensor.rank() < 4) tensor = tensor.unsqueezed(0);
  std::vector<double> values(tensor.size(3));
  for (Index row = 0; row < tensor.size(0) * tensor.size(1) * tensor.size(2); ++row) {
    read_row(tensor, row, values);
    visit(row, values);
  }
}

Index count_where(const Tensor& tensor, bool (*counts)(double)) {
  Index count = 0;
  for_each_row(tensor, [&](Index, const auto& values) { count += std::ranges::count_if(values, counts); });
  return count;
}

/// Tells whether a row sees a key. Asked in order, it visits each tile of the mask at most once.
class LiveRows {
 public:
  explicit LiveRows(const Mask& mask) : mask_(mask) {}

  bool operator()(Index row) {
    const MaskShape& shape = mask_.shape();
    const Index q_idx = row % shape.q_len;
    if (const Index first_row = row - q_idx % mask_tile; first_row != first_row_) {
      first_row_ = first_row;
      const Index head = row / shape.q_len;
      live_ = live_queries(mask_, head / shape.heads, head % shape.heads, q_idx / mask_tile);
    }
    return live_[q_idx % mask_tile];
  }

 private:
  const Mask& mask_;
  Index first_row_ = -1;  ///< Of the tile of queries that `live_` is about.
  std::vector<bool> live_;
};

/// The least and the greatest finite value of each channel of one head of V.
struct ValueRange {
  std::vector<double> low;
  std::vector<double> high;

  ValueRange(const Problem& problem, Index b, Index kv_head)
      : low(problem.shape().value_dim, problem.terms().sinks || problem.dropout() ? 0 : infinity),
        high(low.size(), -low[0]) {
    const double factor = problem.dropout() ? problem.dropout()->factor() : 1;
    for_each_row(problem.v().sliced(0, b, b + 1).sliced(1, kv_head, kv_head + 1), [&](Index, const auto& values) {
      for (std::size_t c = 0; c < values.size(); ++c) {
        if (is_non_finite(values[c])) continue;
        low[c] = std::min(low[c], factor * values[c]);
        high[c] = std::max(high[c], factor * values[c]);
      }
    });
  }

  /// Beyond what rounding P and the output can add, which is half of `epsilon` each.
  double excess(const std::vector<double>& values, double epsilon) const {
    double most = 0;
    for (std::size_t c = 0; c < values.size(); ++c) {
      const double rounding = epsilon * std::max(std::abs(low[c]), std::abs(high[c]));
      most = std::max(most, std::max(low[c] - values[c], values[c] - high[c]) - rounding);
    }
    return most;
  }
};

}  // namespace

Index count_non_finite(const Tensor& tensor) { return count_where(tensor, is_non_finite); }

bool has_finite_inputs(const Problem& problem) {
  const auto holds = [](const std::optional<Tensor>& input, bool (*is_bad)(double)) {
    return input && count_where(input->unbroadcast(), is_bad) > 0;
  };
  for (const auto& input : {{problem.q()}, {problem.k()}, {problem.v()}, problem.dout()}) {
    if (holds(input, is_non_finite)) return false;
  }
  const auto is_bad = [&](const auto& entry) { return holds(entry.second, [](double x) { return !(x < infinity); }); };
  return std::ranges::none_of(parameters_of(problem.terms()), is_bad);
}

std::vector<Index> non_finite_queries(const Outputs& outputs, const Mask& mask, const std::vector<Index>& known,
                                      Index most) {
  std::vector<Index> queries;
  const auto add = [&](const Tensor& tensor, const std::function<bool(Index)>& matters) {
    std::set<Index> found;
    for_each_row(tensor, [&](Index row, const std::vector<double>& values) {
      if (std::ssize(found) == most || std::ranges::none_of(values, is_non_finite)) return;
      const Index q_idx = row % mask.shape().q_len;
      if (!std::ranges::binary_search(known, q_idx) && matters(row)) found.insert(q_idx);
    });
    queries.insert(queries.end(), found.begin(), found.end());
  };
  const auto any_row = [](Index) { return true; };
  add(outputs.out, any_row);
  if (outputs.lse) add(outputs.lse->unsqueezed(3), LiveRows(mask));
  if (outputs.gradients.dq) add(*outputs.gradients.dq, any_row);
  return queries;
}

std::vector<Index> out_of_range_queries(const Tensor& out, const Problem& problem, const std::vector<Index>& known,
                                        Index most) {
  const Shape& shape = problem.shape();
  const double epsilon = std::max(float_format(out.dtype()).epsilon, float_format(problem.dtype()).epsilon);
  const Index rows_per_kv_head = shape.q_heads / shape.kv_heads * shape.q_len;
  std::optional<ValueRange> range;
  LiveRows is_live(problem.mask());
  std::map<Index, double> excess_by_query;
  for_each_row(out, [&](Index row, const std::vector<double>& values) {
    const Index kv_head = row / rows_per_kv_head;
    if (row % rows_per_kv_head == 0) range.emplace(problem, kv_head / shape.kv_heads, kv_head % shape.kv_heads);
    const double excess = range->excess(values, epsilon);
    const Index q_idx = row % shape.q_len;
    if (excess == 0 || !std::isfinite(excess) || std::ranges::binary_search(known, q_idx) || !is_live(row)) return;
    excess_by_query[q_idx] = std::max(excess_by_query[q_idx], excess);
  });
  std::vector<Index> queries;
  queries.reserve(excess_by_query.size());
  for (const auto& entry : excess_by_query) queries.push_back(entry.first);
  std::ranges::stable_sort(queries, std::greater{}, [&](Index q_idx) { return excess_by_query.at(q_idx); });
  queries.resize(std::min(std::ssize(queries), most));
  return queries;
}

}  // namespace attnparity::inline judge
