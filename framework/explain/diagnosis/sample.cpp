#include "framework/explain/diagnosis/sample.hpp"

#include <algorithm>
#include <numeric>

#include "framework/explain/diagnosis/effort.hpp"
#include "framework/judge/pool_sample.hpp"

// The counts here trade time for evidence, and decide nothing: the judge does.
namespace attnparity::inline explain {
namespace {

/// Moves `count` of `from` to `to`: the first `worst` by `share`, and then one out of each of equal parts of the rest.
/// The jitter keeps those from falling in step with tiles.
void take(std::vector<Index>& to, std::vector<Index> from, Index count, Index worst, const auto& share) {
  std::erase_if(from, [&](Index item) { return std::ranges::find(to, item) != to.end(); });
  if (from.empty()) return;
  count = std::min(count, std::ssize(from));
  worst = std::min(worst, count);
  if (worst > 0) std::ranges::stable_sort(from, std::greater{}, share);
  to.insert(to.end(), from.begin(), from.begin() + worst);
  std::sort(from.begin() + worst, from.end());
  std::ranges::copy(pool_sample({from.begin() + worst, from.end()}, count - worst, from[0]), std::back_inserter(to));
}

std::vector<Index> choose_rows(const Symptoms& symptoms, Index first, Index end, Index count) {
  std::vector<Index> judged;
  std::vector<Index> wrong;
  for (Index row = first; row < end; ++row) {
    if (symptoms.rows[row] != Symptoms::unjudged) judged.push_back(row);
    if (symptoms.wrong(row)) wrong.push_back(row);
  }
  if (std::ssize(judged) <= count) return judged;
  const auto share = [&](Index row) { return symptoms.rows[row]; };
  std::vector<Index> rows{judged.front(), judged.back()};
  take(rows, wrong, ceil_div(3 * count, 8), ceil_div(count, 8), share);
  take(rows, judged, std::max<Index>(count - std::ssize(rows), 0), 0, share);
  return rows;
}

}  // namespace

std::vector<WeighedRow> read_sample(const Failure& failure, const Symptoms& symptoms, CallReader& reader) {
  // A sampled row is dense, and costs about four of the check's. The judge's pooled tests take 256 rows of a head to
  // see a faint error. The rows take some 40 bytes a key, and the judge reads each head anew.
  const Shape& shape = failure.shape();
  const bool faint = symptoms.faint();
  const Index count = std::clamp<Index>((Index{1} << (faint ? 20 : 19)) / shape.kv_len, 16,
                                        std::clamp<Index>(check_rows(failure) / 4, faint ? 512 : 192, 1024));
  const Index heads_in_memory = (Index{1} << 22) / (shape.kv_len * (shape.head_dim + shape.value_dim));
  const Index head_count =
      std::clamp<Index>(std::min(heads_in_memory, count / std::min<Index>(shape.q_len, faint ? 256 : 12)), 2, 64);
  std::vector<Index> all(symptoms.heads.size());
  std::iota(all.begin(), all.end(), 0);
  std::erase_if(
      all, [&](Index head) { return shape.queries(head / shape.q_heads) * shape.keys(head / shape.q_heads) == 0; });
  std::vector<Index> heads;
  take(heads, all, head_count, ceil_div(head_count, 2), [&](Index head) { return symptoms.heads[head]; });
  std::vector<WeighedRow> rows;
  for (const Index h : heads) {
    for (const Index row : choose_rows(symptoms, h * shape.q_len, (h + 1) * shape.q_len, count / std::ssize(heads)))
      rows.push_back(weigh(failure, symptoms, reader.read(RowId::of(row, shape)), row));
  }
  return rows;
}

std::vector<const WeighedRow*> choose_screen(const std::vector<WeighedRow>& rows, bool faint) {
  std::vector<Index> wrong;
  std::vector<Index> right;
  for (Index i = 0; i < std::ssize(rows); ++i) (rows[i].wrong ? wrong : right).push_back(i);
  const auto misfit = [&](Index i) { return rows[i].baseline; };
  std::vector<Index> chosen;
  take(chosen, wrong, 10, 2, misfit);
  take(chosen, right, faint ? 24 - std::ssize(chosen) : 3, faint ? 2 : 0, misfit);
  std::vector<const WeighedRow*> screen(chosen.size());
  std::ranges::transform(chosen, screen.begin(), [&](Index i) { return &rows[i]; });
  return screen;
}

}  // namespace attnparity::inline explain
