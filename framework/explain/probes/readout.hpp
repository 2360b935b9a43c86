#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "framework/explain/probes/subject.hpp"
#include "framework/judge/drawn_mask.hpp"

namespace attnparity::inline explain {

/// One element of an output beside its reference. Under one-hot V it is a key's weight.
struct Reading {
  Index position = 0;  ///< The channel, or the key.
  double got = 0;
  double expected = 0;
  double tolerance = 0;  ///< The element's budget and its rounding, grown with it where it is above the reference.

  double error() const { return std::abs(got - expected); }
  double ratio() const { return got / (expected != 0 ? expected : fp32_format.min_normal); }
  double ratio_tolerance() const { return tolerance / (expected != 0 ? std::abs(expected) : fp32_format.min_normal); }
};
using Readings = std::vector<Reading>;

/// A row of the output, by channel.
inline Readings read_channels(const Observation& observation, const RowId& at) {
  const Problem& problem = observation.problem();
  const Expectation& expectation = observation.oracle->expectation(budget_spec(problem, observation.profile));
  const Index first = expectation.centre.offset_elems({at.b, at.h, at.i});
  Readings readings;
  for (Index c = 0; c < problem.shape().value_dim; ++c) {
    const double got = observation.outputs.out.at({at.b, at.h, at.i, c});
    const double expected = expectation.centre.data<double>()[first + c];
    const double growth = expected != 0 ? std::max(1.0, got / expected) : 1;
    readings.push_back(
        {c, got, expected, ulp(got, float_format(problem.dtype())) / 2 + growth * expectation.allowance[first + c]});
  }
  return readings;
}

/// The weights that a backend gave its keys, read with one-hot V: Dv keys a call.
class Readout {
 public:
  Readout(Subject& subject, const Problem& problem, const RowId& focus) : shape_(problem.shape()) {
    for (const Index first : first_keys(problem.mask(), focus)) {
      const std::optional<Observation> call = subject.observe(with_values(problem, one_hot_values(problem, first)));
      if (!call) return;
      calls_.emplace(first, *call);
    }
  }

  /// By key, in order.
  Readings row(const RowId& at) const {
    Readings keys;
    for (const auto& [first, call] : calls_) {
      for (Reading reading : read_channels(call, at)) {
        reading.position += first;
        if (reading.position < shape_.kv_len) keys.push_back(reading);
      }
    }
    return keys;
  }

  /// The row that the judge failed worst, if it failed any.
  std::optional<RowId> worst_row() const {
    const auto share = [](const auto& entry) { return entry.second.results[0].stats.budget_used; };
    const auto worst = std::ranges::max_element(calls_, {}, share);
    return worst != calls_.end() && worst->second.fails() ? std::optional(worst->second.worst_row()) : std::nullopt;
  }

  bool is_complete() const { return std::ssize(calls_) * shape_.value_dim >= shape_.kv_len; }
  bool passes() const {
    return is_complete() && std::ranges::all_of(calls_, [](const auto& call) { return call.second.passes(); });
  }

 private:
  /// Two readouts may take half of the 48 calls that the probes of one failure have.
  static constexpr Index most_calls = 12;

  /// Where it cannot read every key, it begins at their ends and at the edges of the mask in row `focus`.
  std::set<Index> first_keys(const Mask& mask, const RowId& focus) const {
    std::set<Index> firsts;
    const auto add = [&](Index key) {
      if (std::ssize(firsts) < most_calls) firsts.insert(key - key % shape_.value_dim);
    };
    const auto sees = [&](Index key) { return mask.visible(focus.b, focus.h, focus.i, key); };
    for (const Index end : {Index{0}, shape_.kv_len - 1}) add(end);
    for (Index key = 1; key < shape_.kv_len; ++key) {
      if (sees(key) == sees(key - 1)) continue;
      add(key - 1);
      add(key);
    }
    const Index blocks = ceil_div(shape_.kv_len, shape_.value_dim);
    for (Index part = 0; part < most_calls; ++part) add(part * blocks / most_calls * shape_.value_dim);
    return firsts;
  }

  Shape shape_;
  std::map<Index, Observation> calls_;  ///< By their first key.
};

}  // namespace attnparity::inline explain
