#include "framework/explain/diagnosis/sample.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "framework/base/core/random.hpp"

namespace attnparity::inline explain {
namespace {

/// Adds one of `from` out of each of `count` equal parts. The jitter keeps it from falling in step with tiles.
void add_spread(std::vector<Index>& to, const std::vector<Index>& from, Index count) {
  const Index size = std::ssize(from);
  count = std::min(count, size);
  std::unordered_set<Index> known(to.begin(), to.end());
  for (Index part = 0; part < count; ++part) {
    const Index begin = part * size / count;
    const Index chosen = from[begin + Random(from[0]).below(part, (part + 1) * size / count - begin)];
    if (known.insert(chosen).second) to.push_back(chosen);
  }
}

std::vector<Index> worst_of(std::vector<Index> items, const std::vector<double>& shares, Index count) {
  std::ranges::stable_sort(items, std::greater{}, [&](Index item) { return shares[item]; });
  items.resize(std::min(count, std::ssize(items)));
  return items;
}

std::vector<Index> choose_heads(const Symptoms& symptoms, Index count) {
  std::vector<Index> all(symptoms.heads.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<Index> heads = worst_of(all, symptoms.heads, ceil_div(count, 2));
  std::erase_if(all, [&](Index head) { return std::ranges::find(heads, head) != heads.end(); });
  add_spread(heads, all, count - std::ssize(heads));
  return heads;
}

std::vector<Index> choose_rows(const Symptoms& symptoms, Index first, Index end, Index count) {
  std::vector<Index> judged;
  std::vector<Index> wrong;
  for (Index row = first; row < end; ++row) {
    if (symptoms.rows[row] != Symptoms::unjudged) judged.push_back(row);
    if (symptoms.wrong(row)) wrong.push_back(row);
  }
  if (std::ssize(judged) <= count) return judged;
  std::vector<Index> rows = worst_of(wrong, symptoms.rows, ceil_div(count, 8));
  add_spread(rows, {judged.front(), judged.back()}, 2);
  add_spread(rows, wrong, count / 4);
  add_spread(rows, judged, count - std::ssize(rows));
  return rows;
}

}  // namespace

Sample choose_sample(const Failure& failure, const Symptoms& symptoms) {
  const Shape& shape = failure.shape();
  Sample sample;
  for (const RowExpectation& row : failure.evidence().expectation.rows) sample.check_rows += row.visible_keys;
  sample.check_rows /= shape.kv_len;

  // A sampled row is dense, and costs about four of the check's. The pooled tests need 256 rows of a head to see a
  // faint error. Rows and heads are held in fp64, in some 32 MB and 128 MB.
  const bool faint = symptoms.faint();
  const Index rows = std::min(std::max<Index>(sample.check_rows / 4, faint ? 512 : 192),
                              std::max<Index>((Index{1} << 22) / shape.kv_len, 32));
  const Index heads_in_memory = (Index{1} << 24) / (shape.kv_len * (shape.head_dim + shape.value_dim));
  const Index heads_wanted = rows / std::min<Index>(shape.q_len, faint ? 256 : 12);
  const std::vector<Index> heads =
      choose_heads(symptoms, std::clamp<Index>(std::min(heads_in_memory, heads_wanted), 2, 64));
  for (const Index head : heads) {
    std::ranges::copy(choose_rows(symptoms, head * shape.q_len, (head + 1) * shape.q_len, rows / std::ssize(heads)),
                      std::back_inserter(sample.wide));
  }

  std::vector<Index> wrong;
  std::vector<Index> right;
  for (const Index row : sample.wide) (symptoms.wrong(row) ? wrong : right).push_back(row);
  sample.suspects = worst_of(wrong.empty() ? right : wrong, symptoms.rows, 2);
  add_spread(sample.suspects, wrong, faint ? 8 : 4);
  if (faint) {
    std::erase_if(right, [&](Index row) { return symptoms.heads[row / shape.q_len] < symptoms.heads[heads[0]] / 2; });
    add_spread(sample.suspects, right, 24 - std::ssize(sample.suspects));
  } else {
    add_spread(sample.controls, right, 3);
  }
  return sample;
}

}  // namespace attnparity::inline explain
