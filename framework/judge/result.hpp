#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "framework/call/backend/outputs.hpp"
#include "framework/judge/remark.hpp"

namespace attnparity::inline judge {

enum class Verdict { pass, fail, inconclusive, unsupported, crashed };

/// The element that used most of its budget.
struct WorstElement {
  std::vector<Index> index;  ///< Empty if nothing was judged.
  double got = 0;            ///< May be NaN or infinite.
  double expected = 0;
  double allowed = 0;  ///< The largest |got - expected| that would have passed.
};

/// Errors in ULPs of the output's dtype. Bin 0 is up to 0.5 (correctly rounded), bin i up to 2^(i-1), the last is open.
struct UlpDistribution {
  static constexpr int bins = 12;
  double p50 = 0;
  double p99 = 0;
  double p999 = 0;
  std::array<Index, bins> histogram{};
};

/// Where the budget was used: the largest share of its allowance that an element uses, in a coarse grid.
struct ErrorMap {
  Index heads_per_cell = 1;  ///< Heads are numbered b * heads + h.
  Index rows_per_cell = 1;
  std::vector<std::vector<double>> cells;  ///< [heads, rows], at most 16 x 16.
};

/// Errors against fp64, over the finite elements of rows that see a key.
struct Stats {
  Index elements = 0;
  Index non_finite = 0;  ///< NaN and infinity in any row, where the reference has none.
  Index empty_rows = 0;  ///< Rows that see no key. Kernels differ there by convention, so only NaN and infinity fail.
  double empty_rows_max_abs = 0;
  double max_abs = 0;
  double mean_abs = 0;
  double max_rel = 0;  ///< Against the element itself: huge, and meaningless, where it cancels to near 0.
  double rel_l2 = 0;
  double bias = 0;  ///< The mean signed error.
  double correctly_rounded_fraction = 0;
  double max_ulp = 0;      ///< In ULPs of the element itself, with the same caveat as max_rel.
  double max_row_ulp = 0;  ///< In ULPs of the largest element of its row.
  UlpDistribution ulp;
  UlpDistribution row_ulp;
  double budget_used = 0;  ///< The largest test statistic over its limit; above 1 fails. Infinite with a NaN.
  WorstElement worst;
  /// Elements by the share of their allowance that they use: bin i < 10 is up to (i + 1) / 10, and bin 10 is beyond.
  /// Like the map, it may show shares of the streamed budget, which a row is allowed to exceed.
  std::array<Index, 11> budget_histogram{};
  ErrorMap map = {};
};

struct TestOutcome {
  std::string name;
  double budget_used = 0;
};

struct Cause {
  std::string id;
  std::string text;
};

/// Runs of positions, each as its first and last, ascending.
using Ranges = std::vector<std::array<Index, 2>>;

/// Where a failure lies. An axis that is not known is empty.
struct Where {
  Ranges batches = {};
  Ranges heads = {};  ///< For dK and dV, KV heads.
  Ranges rows = {};
  Ranges channels = {};
  Ranges keys = {};

  bool operator==(const Where&) const = default;
};

/// One tensor of one backend at one layer.
struct Result {
  std::string case_name;
  std::string backend;
  std::string device;
  std::string profile;
  Index layer = 0;
  TensorId tensor = {};
  std::string problem;  ///< Problem::describe().
  Verdict verdict = Verdict::inconclusive;
  std::string reason;  ///< A plain sentence for every verdict but a pass.
  Stats stats;
  std::vector<TestOutcome> tests;
  /// Only faults that leave nothing but noise: each alone, the likeliest first, or with a joint_causes remark together.
  std::vector<Cause> causes;
  std::vector<Remark> remarks = {};
  std::string replay = {};  ///< A command that repeats this result alone, if there is one.
  /// It is inside its budget, and inconclusive only because an output that ignores the scores would be too.
  bool budget_is_blind = false;
  Where where = {};       ///< Only of a failure.
  bool is_known = false;  ///< A failure that the gate's baseline accepts.

  bool has(RemarkTag tag) const { return std::ranges::count(remarks, tag, &Remark::tag) > 0; }
};

}  // namespace attnparity::inline judge
