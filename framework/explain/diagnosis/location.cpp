#include "framework/explain/diagnosis/location.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "framework/base/core/words.hpp"

namespace attnparity::inline explain {
namespace {

using Runs = std::vector<std::pair<Index, Index>>;  ///< First and last.

Runs runs_of(const std::vector<Index>& positions) {
  Runs runs;
  for (const Index position : positions) {
    if (runs.empty() || runs.back().second + 1 != position) runs.emplace_back(position, position);
    runs.back().second = position;
  }
  return runs;
}

std::string list_runs(const Runs& runs) {
  std::vector<std::string> parts;
  for (const auto& [first, last] : runs) {
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return listed(parts);
}

/// "all heads", "head 3", "rows 63 of every 64", "rows 128-191 (whole tiles of 64)".
std::string describe_axis(const std::set<Index>& set, Index length, std::string_view one, std::string_view many) {
  const std::vector<Index> positions(set.begin(), set.end());
  if (positions.size() == 1) return fmt::format("{} {}", one, positions[0]);
  if (std::ssize(positions) == length) return fmt::format("all {}", many);
  const Runs runs = runs_of(positions);
  if (const auto period = runs.size() > 2 ? period_of(positions, length) : std::nullopt) {
    const std::vector<Index> first(positions.begin(), std::ranges::lower_bound(positions, *period));
    return fmt::format("{} {} of every {}", first.size() == 1 ? one : many, list_runs(runs_of(first)), *period);
  }
  if (runs.size() > 4)
    return fmt::format("{} {} from {} to {}", positions.size(), many, positions[0], positions.back());
  Index edges = 0;
  for (const auto& [first, last] : runs) edges |= first | (last + 1 == length ? 0 : last + 1);
  const Index tile = edges & -edges;
  return fmt::format("{} {}{}", many, list_runs(runs),
                     tile >= 16 ? fmt::format(" (on the edges of tiles of {})", tile) : "");
}

/// The channels that are out of budget, and the factor that takes the reference to the output, if one does.
struct WrongElements {
  std::set<Index> channels;
  std::optional<double> gain;
};

WrongElements survey(const Evidence& evidence, const std::vector<Index>& rows) {
  WrongElements found;
  std::vector<double> got(evidence.dim());
  double along = 0;
  double size = 0;
  double error = 0;
  for (const Index row : rows) {
    read_row(evidence.out, row, got);
    for (Index c = 0; c < evidence.dim(); ++c) {
      const double centre = evidence.centre(row)[c];
      const double allowed =
          rounding_room(got[c], centre, evidence.format) + evidence.expectation.allowance[row * evidence.dim() + c];
      if (!std::isfinite(got[c]) || std::abs(got[c] - centre) > allowed) found.channels.insert(c);
      along += (got[c] - centre) * centre;
      size += centre * centre;
      error += (got[c] - centre) * (got[c] - centre);
    }
  }
  if (along * along > 0.9 * size * error) found.gain = 1 + along / size;
  return found;
}

std::string locate_pooled(const Symptoms& symptoms, const Shape& shape) {
  std::vector<Index> rows;
  for (Index row = 0; row < std::ssize(symptoms.rows); ++row) {
    if (symptoms.heads[row / shape.q_len] > 1) rows.push_back(row);
  }
  return fmt::format("No one row is out of its budget: it is spread over {}.",
                     rows.empty() ? "all heads" : describe_rows(rows, shape));
}

}  // namespace

std::optional<Index> period_of(const std::vector<Index>& positions, Index length) {
  // A period takes the first position to another of those in the first third.
  for (auto next = positions.begin() + 1; next < positions.end() && 3 * (*next - positions[0]) <= length + 2; ++next) {
    const Index period = *next - positions[0];
    const auto repeats = [&](Index position, Index other) { return position + period == other; };
    const auto without_successor = std::ranges::lower_bound(positions, length - period);
    if (positions[0] < period && std::equal(positions.begin(), without_successor, next, positions.end(), repeats)) {
      return period;
    }
  }
  return std::nullopt;
}

std::string describe_rows(const std::vector<Index>& rows, const Shape& shape) {
  std::set<Index> batches;
  std::set<Index> heads;
  std::set<Index> positions;
  for (const Index row : rows) {
    const auto [b, h, i] = RowId::of(row, shape);
    batches.insert(b);
    heads.insert(h);
    positions.insert(i);
  }
  return fmt::format("{}; {}; {}", describe_axis(batches, shape.batch, "batch", "batches"),
                     describe_axis(heads, shape.q_heads, "head", "heads"),
                     describe_axis(positions, shape.q_len, "row", "rows"));
}

std::vector<std::string> locate(const Failure& failure, const Symptoms& symptoms) {
  const std::vector<Index> rows = symptoms.wrong_rows();
  if (rows.empty()) return {locate_pooled(symptoms, failure.shape())};
  std::string place = describe_rows(rows, failure.shape());
  const WrongElements elements = symptoms.of_lse ? WrongElements{} : survey(failure.evidence(), rows);
  if (!elements.channels.empty()) {
    place += "; " + describe_axis(elements.channels, failure.shape().value_dim, "channel", "channels");
  }
  std::vector<std::string> sentences{fmt::format("It lies in {} of {}: {}.", with_commas(std::ssize(rows)),
                                                 counted(std::ssize(symptoms.rows), "row"), place)};
  if (elements.gain)
    sentences.push_back(fmt::format("Those rows are about {:.4g} times the reference.", *elements.gain));
  if (const Index count = std::ranges::count(symptoms.rows, infinity); count > 0) {
    sentences.push_back(fmt::format("NaN or infinity is in {} of them.", with_commas(count)));
  }
  return sentences;
}

void remark_unexplained(Result& result, std::string place) {
  result.remarks.push_back({RemarkTag::unexplained, "The error is unexplained: no known fault leaves only noise."});
  result.remarks.push_back({RemarkTag::location, std::move(place)});
}

}  // namespace attnparity::inline explain
