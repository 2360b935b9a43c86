#include "framework/explain/diagnosis/location.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "framework/base/core/words.hpp"

namespace attnparity::inline explain {
namespace {

std::string list_ranges(const Ranges& ranges) {
  std::vector<std::string> parts;
  for (const auto& [first, last] : ranges)
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  return listed(parts);
}

/// "all heads", "head 3", "rows 63 of every 64", "rows 128-191 (on the edges of tiles of 64)".
std::string describe_axis(const Ranges& ranges, Index length, std::string_view one, std::string_view many) {
  std::vector<Index> positions;
  Index edges = 0;
  for (const auto& [first, last] : ranges) {
    for (Index i = first; i <= last; ++i) positions.push_back(i);
    edges |= first | (last + 1 == length ? 0 : last + 1);
  }
  if (positions.size() == 1) return fmt::format("{} {}", one, positions[0]);
  if (std::ssize(positions) == length) return fmt::format("all {}", many);
  if (const auto period = ranges.size() > 2 ? period_of(positions, length) : std::nullopt) {
    const std::vector<Index> first(positions.begin(), std::ranges::lower_bound(positions, *period));
    return fmt::format("{} {} of every {}", first.size() == 1 ? one : many, list_ranges(ranges_of(first)), *period);
  }
  if (ranges.size() > 4)
    return fmt::format("{} {} from {} to {}", positions.size(), many, positions[0], positions.back());
  const Index tile = edges & -edges;  // Tensor cores take 16 rows at a time.
  return fmt::format("{} {}{}", many, list_ranges(ranges),
                     tile >= 16 ? fmt::format(" (on the edges of tiles of {})", tile) : "");
}

Where where_rows_lie(const std::vector<Index>& rows, const Shape& shape) {
  const auto along = [&](Index RowId::* axis) {
    std::vector<Index> positions(rows.size());
    std::ranges::transform(rows, positions.begin(), [&](Index row) { return RowId::of(row, shape).*axis; });
    return ranges_of(positions);
  };
  return {along(&RowId::b), along(&RowId::h), along(&RowId::i)};
}

/// Sets the channels that are out of budget. Returns words for them, and for a factor that explains the error.
std::string locate_channels(Where& where, const Evidence& evidence, const std::vector<Index>& rows) {
  std::vector<char> is_wrong(evidence.dim());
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
      is_wrong[c] |= !std::isfinite(got[c]) || std::abs(got[c] - centre) > allowed ? 1 : 0;
      along += (got[c] - centre) * centre;
      size += centre * centre;
      error += (got[c] - centre) * (got[c] - centre);
    }
  }
  std::vector<Index> channels;
  std::ranges::copy_if(std::views::iota(Index{0}, evidence.dim()), std::back_inserter(channels),
                       [&](Index c) { return is_wrong[c] != 0; });
  where.channels = ranges_of(channels);
  const bool is_a_factor = along * along > 0.9 * size * error;  // It leaves under a third of the error's size.
  return (channels.empty() ? "" : "; " + describe_axis(where.channels, evidence.dim(), "channel", "channels")) +
         (is_a_factor ? fmt::format(". Those rows are about {:.4g} times the reference", 1 + along / size) : "");
}

}  // namespace

Ranges ranges_of(std::vector<Index> positions) {
  std::ranges::sort(positions);
  Ranges ranges;
  for (const Index position : positions) {
    if (ranges.empty() || ranges.back()[1] + 1 < position) ranges.push_back({position, position});
    ranges.back()[1] = position;
  }
  return ranges;
}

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
  const Where where = where_rows_lie(rows, shape);
  return fmt::format("{}; {}; {}", describe_axis(where.batches, shape.batch, "batch", "batches"),
                     describe_axis(where.heads, shape.q_heads, "head", "heads"),
                     describe_axis(where.rows, shape.q_len, "row", "rows"));
}

std::vector<Index> spoilt_empty_rows(const Evidence& evidence) {
  std::vector<double> got(evidence.dim());
  std::vector<Index> rows;
  for (Index row = 0; row < evidence.row_count(); ++row) {
    if (evidence.expectation.rows[row].visible_keys > 0 || evidence.expectation.rows[row].left_out) continue;
    read_row(evidence.out, row, got);
    if (!std::isfinite(std::reduce(got.begin(), got.end()))) rows.push_back(row);
  }
  return rows;
}

std::string locate(Result& result, const Evidence& evidence, const Symptoms& symptoms) {
  const Shape shape{.batch = evidence.out.size(0), .q_heads = evidence.out.size(1), .q_len = evidence.out.size(2)};
  std::vector<Index> rows = symptoms.wrong_rows();
  if (!symptoms.of_lse) std::ranges::copy(spoilt_empty_rows(evidence), std::back_inserter(rows));
  if (rows.empty()) {  // Either some heads fail their pooled tests, or only all together do.
    const bool some = std::ranges::max(symptoms.heads) > 1;
    for (Index row = 0; row < evidence.row_count(); ++row) {
      if (evidence.expectation.rows[row].left_out) continue;
      if (!some || symptoms.heads[row / shape.q_len] > 1) rows.push_back(row);
    }
    result.where = where_rows_lie(rows, shape);
    result.where.rows.clear();
    return fmt::format("No one row is out of its budget: it is spread over {}.", describe_rows(rows, shape));
  }
  result.where = where_rows_lie(rows, shape);
  const Index spoilt = std::ranges::count(symptoms.rows, infinity);
  return fmt::format("It lies in {} of {}: {}{}.{}", with_commas(std::ssize(rows)),
                     counted(real_rows(evidence.expectation), "row"), describe_rows(rows, shape),
                     symptoms.of_lse ? "" : locate_channels(result.where, evidence, rows),
                     spoilt > 0 ? fmt::format(" NaN or infinity is in {} of them.", with_commas(spoilt)) : "");
}

void remark_unexplained(Result& result, std::string place) {
  result.remarks.push_back({RemarkTag::unexplained, "The error is unexplained: no known fault leaves only noise."});
  result.remarks.push_back({RemarkTag::location, std::move(place)});
}

}  // namespace attnparity::inline explain
