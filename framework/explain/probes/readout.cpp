#include "framework/explain/probes/readout.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "framework/explain/probes/inputs.hpp"

namespace attnparity::inline explain {
namespace {

std::set<Index> choose_blocks(const Problem& problem, const RowId& focus) {
  const Shape& shape = problem.shape();
  const Index count = ceil_div(shape.kv_len, shape.value_dim);
  const Index wanted = std::min(count, Readout::most_calls);
  std::set<Index> blocks{0, count - 1};
  const auto add = [&](Index block) {
    if (std::ssize(blocks) < wanted) blocks.insert(block);
  };
  const auto sees = [&](Index key) { return problem.mask().visible(focus.b, focus.h, focus.i, key); };
  for (Index key = 1; key < shape.kv_len && std::ssize(blocks) < wanted; ++key) {
    if (sees(key) == sees(key - 1)) continue;
    add((key - 1) / shape.value_dim);
    add(key / shape.value_dim);
  }
  for (Index part = 0; part < wanted; ++part) add(part * count / wanted);
  return blocks;
}

}  // namespace

std::vector<Reading> read_channels(const Observation& observation, const RowId& at) {
  const Shape& shape = observation.problem().shape();
  const Expectation& expectation = observation.expectation();
  const FloatFormat format = float_format(observation.problem().dtype());
  const Index first = expectation.centre.offset_elems({at.b, at.h, at.i});
  std::vector<Reading> readings(shape.value_dim);
  for (Index c = 0; c < shape.value_dim; ++c) {
    const double got = observation.outputs.out.at({at.b, at.h, at.i, c});
    const double expected = expectation.centre.data<double>()[first + c];
    const double growth = expected != 0 ? std::max(1.0, got / expected) : 1;
    readings[c] = {c, got, expected, ulp(got, format) / 2 + growth * expectation.allowance[first + c]};
  }
  return readings;
}

RowId worst_row(const Observation& observation) {
  const std::vector<Index>& index = observation.results.front().stats.worst.index;
  return index.empty() ? RowId{} : RowId{index[0], index[1], index[2]};
}

Readout::Readout(Subject& subject, const Problem& problem, const RowId& focus) : kv_len_(problem.shape().kv_len) {
  const Index width = problem.shape().value_dim;
  for (const Index block : choose_blocks(problem, focus)) {
    std::optional<Observation> observation = subject.observe(with_one_hot_values(problem, block * width));
    if (!observation) return;
    blocks_.push_back({block * width, std::move(*observation)});
    keys_read_ += std::min(width, kv_len_ - block * width);
  }
}

std::vector<Reading> Readout::row(const RowId& at) const {
  std::vector<Reading> keys;
  for (const auto& [first_key, observation] : blocks_) {
    for (Reading reading : read_channels(observation, at)) {
      reading.position += first_key;
      if (reading.position < kv_len_) keys.push_back(reading);
    }
  }
  return keys;
}

std::vector<const Observation*> Readout::failures() const {
  std::vector<const Observation*> failed;
  for (const Block& block : blocks_) {
    if (block.observation.fails()) failed.push_back(&block.observation);
  }
  std::ranges::stable_sort(failed, std::greater{},
                           [](const Observation* call) { return call->results.front().stats.budget_used; });
  return failed;
}

bool Readout::passes() const {
  return complete() && std::ranges::all_of(blocks_, [](const Block& block) { return block.observation.passes(); });
}

}  // namespace attnparity::inline explain
