#include "framework/judge/output_tests.hpp"

#include <fmt/format.h>

#include <optional>

#include "framework/base/core/parallel.hpp"
#include "framework/judge/confirm.hpp"
#include "framework/judge/pool.hpp"
#include "framework/judge/pool_sample.hpp"

namespace attnparity::inline judge {
namespace {

struct PooledTest {
  std::string_view name;
  std::string_view symptom;
};

// In the order of Pool::Test.
constexpr std::array<PooledTest, Pool::test_count> pooled_tests{{
    {"energy", "the errors are, taken together, larger than rounding makes them"},
    {"total-energy", "the errors are, taken together, larger than rounding P and the output once makes them"},
    {"gain", "the result is systematically too large or too small, as truncation or lost or extra mass makes it"},
    {"gain-energy", "whole rows are scaled by slightly wrong factors, as a softmax sum in low precision makes them"},
    {"rounded-scores", "the errors follow the rounding of the scores to the input type"},
}};

class OutputTests {
 public:
  explicit OutputTests(const Evidence& evidence)
      : evidence_(evidence), row_limits_(evidence.alpha, evidence.row_count()), rows_(evidence.row_count()) {
    constexpr Index block = 64;
    parallel_for(ceil_div(evidence.row_count(), block), [&](Index task) {
      RowView view(evidence);
      for (Index row = task * block; row < std::min((task + 1) * block, evidence.row_count()); ++row) {
        if (view.load(row)) rows_[row] = measured(view, {});
      }
    });
  }

  OutputFindings run() {
    findings_.tested_rows = std::ranges::count_if(rows_, [](const auto& row) { return row.has_value(); });
    if (findings_.tested_rows == 0) return findings_;
    test_rows();
    if (findings_.failure.empty()) test_pools();
    map_errors();
    for (Index row = 0; row < evidence_.row_count(); ++row) {
      const double largest_value = evidence_.expectation.rows[row].largest_value;
      if (rows_[row] && largest_value > 0 && rows_[row]->measures.largest_allowance > largest_value / 4) {
        findings_.vacuous_rows.push_back(row);
      }
    }
    return findings_;
  }

 private:
  struct Row {
    RowMeasures measures;
    double energy_share;
    double allowed;  ///< At the worst channel.

    double share() const { return std::max(measures.element, energy_share); }
  };

  Row measured(const RowView& view, const std::vector<ReplicaSums>& replicas) const {
    const RowMeasures measures = view.measure();
    Pool alone;
    alone.add(measures, evidence_.dim());
    alone.add_replicas(replicas);
    return {measures, alone.energy_share(row_limits_), view.allowed(measures.worst_channel)};
  }

  /// Calls visit(i, view, refined) for rows[i] under its full budget, on every thread.
  template <class Visitor>
  void refine(std::span<const Index> rows, Visitor visit) const {
    const std::vector<RefinedRow> refined = evidence_.refine(rows);
    parallel_for(std::ssize(rows), [&](Index i) {
      RowView view(evidence_);
      view.load(rows[i]);
      view.use(refined[i]);
      visit(i, view, refined[i]);
    });
  }

  void test_rows() {
    std::vector<double> shares;
    shares.reserve(rows_.size());
    for (const auto& row : rows_) shares.push_back(row ? row->share() : -1);
    const Index worst = confirm(shares, evidence_.batches(), [&](std::span<const Index> rows) {
      std::vector<double> refined_shares(rows.size());
      refine(rows, [&](Index i, const RowView& view, const RefinedRow& refined) {
        std::optional<Row>& row = rows_[rows[i]];
        row = measured(view, {});
        if (row->energy_share > 1) row = measured(view, view.replicas(refined));
        refined_shares[i] = row->share();
      });
      return refined_shares;
    });
    double element = 0;
    double energy = 0;
    for (Index row = 0; row < evidence_.row_count(); ++row) {
      if (shares[row] <= 0) continue;
      element = std::max(element, rows_[row]->measures.element);
      energy = std::max(energy, rows_[row]->energy_share);
    }
    findings_.tests = {{"element", element}, {"row-energy", energy}};
    describe_worst(worst, shares[worst]);
  }

  void describe_worst(Index row, double share) {
    const Index channel = rows_[row]->measures.worst_channel;
    std::vector<Index> index = evidence_.row_index(row);
    const double got = evidence_.out.at({index[0], index[1], index[2], channel});
    const double expected = evidence_.centre(row)[channel];
    if (share > 1) {
      findings_.failure =
          rows_[row]->measures.element > 1
              ? fmt::format("An element is off by {:.3g} times what rounding could explain.",
                            std::abs(got - expected) / rows_[row]->allowed)
              : fmt::format("The errors of row {} are, taken together, {:.3g} times what rounding could explain.",
                            format_dims(index), share);
    }
    index.push_back(channel);
    findings_.worst = {index, got, expected, rows_[row]->allowed};
  }

  void map_errors() {
    constexpr Index most_cells = 16;
    const Index length = evidence_.out.size(2);
    const Index heads = evidence_.row_count() / length;
    ErrorMap& map = findings_.map;
    map.heads_per_cell = ceil_div(heads, most_cells);
    map.rows_per_cell = ceil_div(length, most_cells);
    map.cells.assign(ceil_div(heads, map.heads_per_cell), std::vector<double>(ceil_div(length, map.rows_per_cell)));
    for (Index row = 0; row < evidence_.row_count(); ++row) {
      if (!rows_[row]) continue;
      const RowMeasures& measures = rows_[row]->measures;
      double& cell = map.cells[row / length / map.heads_per_cell][row % length / map.rows_per_cell];
      cell = std::max(cell, std::ceil(measures.element * 100) / 100);  // Two decimals keep a saved report small.
      for (std::size_t bin = 0; bin < measures.histogram.size(); ++bin)
        findings_.budget_histogram[bin] += measures.histogram[bin];
    }
  }

  /// The pooled rows of each head, then, if there are several heads, all of them.
  std::vector<std::vector<Index>> pools() const {
    const Index length = evidence_.out.size(2);
    const Index heads = evidence_.row_count() / length;
    std::vector<std::vector<Index>> members(heads > 1 ? heads + 1 : 1);
    for (Index row = 0; row < evidence_.row_count(); ++row) {
      if (!rows_[row] || !evidence_.expectation.rows[row].is_pooled) continue;
      members[row / length].push_back(row);
      if (heads > 1) members.back().push_back(row);
    }
    return members;
  }

  Pool refined_pool(const std::vector<Index>& members) const {
    const std::vector<Index> rows = pool_sample(members);
    std::vector<std::pair<RowMeasures, std::vector<ReplicaSums>>> parts(rows.size());
    refine(rows, [&](Index i, const RowView& view, const RefinedRow& refined) {
      parts[i] = {view.measure(), view.replicas(refined)};
    });
    Pool pool;
    for (const auto& [measures, replicas] : parts) {
      pool.add(measures, evidence_.dim());
      pool.add_replicas(replicas);
    }
    return pool;
  }

  void test_pools() {
    const std::vector<std::vector<Index>> members = pools();
    const Limits limits(evidence_.alpha, std::ssize(members));
    std::vector<Pool::Shares> by_test;
    std::vector<double> shares;
    for (const std::vector<Index>& rows : members) {
      Pool pool;
      for (const Index row : rows) pool.add(rows_[row]->measures, evidence_.dim());
      shares.push_back(std::ranges::max(by_test.emplace_back(pool.shares(limits))));
    }
    const Index worst = confirm(shares, {1, 1}, [&](std::span<const Index> pool) {
      by_test[pool[0]] = refined_pool(members[pool[0]]).shares(limits);
      return std::vector{std::ranges::max(by_test[pool[0]])};
    });
    for (int test = 0; test < Pool::test_count; ++test) {
      double share = 0;
      for (std::size_t i = 0; i < shares.size(); ++i) share = std::max(share, shares[i] > 0 ? by_test[i][test] : 0);
      findings_.tests.push_back({std::string(pooled_tests[test].name), share});
    }
    if (shares[worst] <= 1) return;
    const std::vector<Index> first = evidence_.row_index(members[worst].front());
    const bool whole = worst + 1 == std::ssize(members);
    findings_.failure = fmt::format(
        "No element is out of its budget, but {}{}: {:.3g} times the limit.",
        whole ? "" : fmt::format("in batch {}, head {} ", first[0], first[1]),
        pooled_tests[std::ranges::max_element(by_test[worst]) - by_test[worst].begin()].symptom, shares[worst]);
  }

  const Evidence& evidence_;
  Limits row_limits_;
  std::vector<std::optional<Row>> rows_;  ///< Nothing where a row cannot be tested.
  OutputFindings findings_;
};

}  // namespace

OutputFindings test_output(const Evidence& evidence) { return OutputTests(evidence).run(); }

}  // namespace attnparity::inline judge
