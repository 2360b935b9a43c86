#include "framework/explain/diagnosis/signatures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <set>

#include "framework/base/core/words.hpp"
#include "framework/base/tensor/elements.hpp"
#include "framework/explain/diagnosis/hypotheses/band.hpp"
#include "framework/explain/diagnosis/location.hpp"

namespace attnparity::inline explain {
namespace {

bool finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
}

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// The rows whose every element is `value`.
std::vector<Index> rows_holding(const Tensor& out, std::vector<Index> rows, double value) {
  std::vector<double> got(out.size(3));
  std::erase_if(rows, [&](Index row) {
    read_row(out, row, got);
    return !std::ranges::all_of(got, [&](double x) { return same(x, value); });
  });
  return rows;
}

/// Whether the rows are chosen by their place, not their data: the same run or period in every head that has any.
bool follow_a_pattern(const std::vector<Index>& rows, const Symptoms& symptoms, Index length) {
  std::set<Index> heads;
  std::set<Index> positions;
  for (const Index row : rows) {
    heads.insert(row / length);
    positions.insert(row % length);
  }
  if (rows.back() - rows.front() + 1 == std::ssize(rows)) return true;
  for (const Index head : heads) {
    for (const Index i : positions) {
      const Index row = head * length + i;
      if (symptoms.rows[row] != Symptoms::unjudged && !std::ranges::binary_search(rows, row)) return false;
    }
  }
  const std::vector<Index> list(positions.begin(), positions.end());
  return list.back() - list.front() + 1 == std::ssize(list) || period_of(list, length).has_value();
}

std::optional<Cause> unwritten(const Failure& failure, const Symptoms& symptoms, const std::vector<Index>& wrong) {
  const Shape& shape = failure.shape();
  const auto [b, h, i] = RowId::of(std::ranges::max_element(symptoms.rows) - symptoms.rows.begin(), shape);
  const double marker = failure.outputs.out.at({b, h, i, 0});
  const std::vector<Index> rows = rows_holding(failure.outputs.out, wrong, marker);
  if (rows.empty() || shape.value_dim == 1) return std::nullopt;
  // Arithmetic gives 0, NaN and infinity too, and with a constant V any other constant.
  const bool nothing_right =
      std::ssize(rows) + std::ranges::count(symptoms.rows, Symptoms::unjudged) == std::ssize(symptoms.rows);
  if ((nothing_right && marker != 0) || !follow_a_pattern(rows, symptoms, shape.q_len)) return std::nullopt;
  const std::vector<double> values = failure.problem().v().sliced(0, b, b + 1).sliced(1, 0, 1).sliced(2, 0, 1).values();
  if (marker != 0 && std::isfinite(marker) && std::ranges::count(values, values[0]) == shape.value_dim)
    return std::nullopt;
  if (!rest_is_noise(failure, rows)) return std::nullopt;
  return Cause{"unwritten-output", fmt::format("Nothing but {:g} is in {}, as if never stored: {}.", marker,
                                               counted(std::ssize(rows), "row"), describe_rows(rows, shape))};
}

/// Whether NaN or infinity lies in the view, or in the gaps between its elements. Memory past its ends is not ours.
bool spans_dead_slots(const Tensor& tensor) {
  const auto [begin, end] = tensor.extent();
  const auto width = static_cast<Index>(size_bytes(tensor.dtype()));
  std::array<double, 1024> buffer{};
  for (Index first = begin; first < end; first += std::ssize(buffer)) {
    const auto values = std::span(buffer).first(std::min(std::ssize(buffer), end - first));
    load_elements(tensor.dtype(), tensor.bytes() + first * width, 1, values);
    if (!finite(values)) return true;
  }
  return false;
}

std::optional<Cause> dead_memory(const Failure& failure, const Symptoms& symptoms, std::vector<Index> rows) {
  std::erase_if(rows, [&](Index row) { return symptoms.rows[row] != infinity; });
  if (rows.empty() || !(spans_dead_slots(failure.problem().v()) || spans_dead_slots(failure.problem().k()))) {
    return std::nullopt;
  }
  if (!rest_is_noise(failure, rows)) return std::nullopt;
  return Cause{"dead-memory-read",
               fmt::format("NaN or infinity in slots of K or V that they do not see reaches {}: a weight of 0 does not "
                           "remove it.",
                           counted(std::ssize(rows), "row"))};
}

/// Where the gaps of a view hold NaN and no row is spared, the kernel may have taken the view for contiguous.
std::optional<Cause> strides_into_dead_memory(const Failure& failure, const Symptoms& symptoms) {
  const auto has_dead_gaps = [](const Tensor& tensor) {
    return !tensor.is_contiguous() && spans_dead_slots(tensor) && finite(tensor.values());
  };
  const auto spared = [](double share) { return share != Symptoms::unjudged && share != infinity; };
  if (std::ranges::any_of(symptoms.rows, spared)) return std::nullopt;
  if (!has_dead_gaps(failure.problem().k()) && !has_dead_gaps(failure.problem().v())) return std::nullopt;
  return Cause{"layout", "The strides of K or V are ignored, so the NaN in the gaps of the view reaches every row."};
}

/// A row that sees nothing in the first tile that its block visits has a maximum of -inf there, and exp(-inf + inf).
std::optional<Cause> empty_first_tile(const Failure& failure, const Symptoms& symptoms,
                                      const std::vector<Index>& wrong) {
  if (!std::ranges::all_of(wrong, [&](Index row) { return symptoms.rows[row] == infinity; })) return std::nullopt;
  const Mask& mask = failure.problem().mask();
  const Index length = failure.shape().q_len;
  const auto fits = [&](Index queries, Index keys) {
    const auto agrees = [&](Index row) {
      const RowId at = RowId::of(row, failure.shape());
      const Index first_visited = queries > 0 ? span_of(visited_keys(mask, at, queries, keys)).first : 0;
      const bool starts_empty = span_of(mask_row(mask, at)).first >= first_visited + keys;
      return symptoms.rows[row] == Symptoms::unjudged || starts_empty == symptoms.wrong(row);
    };
    bool all = agrees(wrong.front()) && agrees(wrong.back());
    for (Index i = 0; i < length && all; i += ceil_div(length, 256)) all = agrees(wrong[0] / length * length + i);
    return all;
  };
  for (const Index keys : {64, 128, 32, 16}) {
    if (!(fits(0, keys) || fits(128, keys) || fits(64, keys) || fits(32, keys) || fits(16, keys))) continue;
    if (!rest_is_noise(failure, wrong)) break;
    return Cause{"empty-row-nan",
                 fmt::format("Rows that see no key in the first tile of {} that they visit hold NaN: {}.", keys,
                             describe_rows(wrong, failure.shape()))};
  }
  return std::nullopt;
}

/// A running maximum that starts above all of a row's scores makes every weight underflow: the row is 0 or 0/0.
std::optional<Cause> finite_first_maximum(const Failure& failure, const Symptoms& symptoms,
                                          const std::vector<Index>& wrong) {
  const double* lse = failure.evidence().expectation.lse_centre.data<double>();
  const double highest = lse[std::ranges::max(wrong, {}, [&](Index row) { return lse[row]; })];
  if (!(highest < std::log(float_format(failure.problem().dtype()).min_normal))) return std::nullopt;
  for (Index row = 0; row < std::ssize(symptoms.rows); ++row) {
    const bool right = symptoms.rows[row] != Symptoms::unjudged && !symptoms.wrong(row);
    if (right && lse[row] < highest + std::log(fp32_format.min_normal)) return std::nullopt;
  }
  const std::size_t blank = rows_holding(failure.outputs.out, wrong, 0).size() +
                            std::ranges::count_if(wrong, [&](Index row) { return symptoms.rows[row] == infinity; });
  if (2 * blank < wrong.size() || !rest_is_noise(failure, wrong)) return std::nullopt;
  return Cause{"finite-mask-value",
               fmt::format("Rows whose scores all lie below {:.5g} lose every weight: the running maximum starts at a "
                           "finite value above that, not at -inf.",
                           highest)};
}

/// Padding with score 0 does the same as such a maximum to the rows that run to the last key, but never gives NaN.
std::optional<Cause> padding_takes_all(const Failure& failure, const std::vector<Index>& wrong) {
  const Index keys = failure.shape().kv_len;
  const auto sees_last_key = [&](Index row) {
    const auto [b, h, i] = RowId::of(row, failure.shape());
    return failure.problem().mask().visible(b, h, i, keys - 1);
  };
  if (keys % mask_tile == 0 || !std::ranges::all_of(wrong, sees_last_key)) return std::nullopt;
  if (rows_holding(failure.outputs.out, wrong, 0).size() < wrong.size()) return std::nullopt;
  return Cause{"tail-keys-admitted",
               fmt::format("The softmax counts padding with score 0 after the {}, which takes all the weight from "
                           "scores as low as these.",
                           counted(keys, "key"))};
}

}  // namespace

std::optional<Cause> empty_row_cause(const Failure& failure) {
  const Evidence evidence = failure.evidence();
  std::vector<double> got(evidence.dim());
  std::vector<Index> rows;
  for (Index row = 0; row < evidence.row_count(); ++row) {
    if (evidence.expectation.rows[row].visible_keys > 0) continue;
    read_row(evidence.out, row, got);
    if (!finite(got)) rows.push_back(row);
  }
  if (rows.empty()) return std::nullopt;
  return Cause{"empty-row-nan", fmt::format("Rows that see no key hold NaN or infinity, not 0: {}.",
                                            describe_rows(rows, failure.shape()))};
}

bool rest_is_noise(const Failure& failure, const std::vector<Index>& excused) {
  const Evidence evidence = failure.evidence();
  const Tensor out = evidence.out.clone();
  for (Index row = 0; row < evidence.row_count(); ++row) {
    if (evidence.expectation.rows[row].visible_keys > 0 && !std::ranges::binary_search(excused, row)) continue;
    const auto [b, h, i] = RowId::of(row, failure.shape());
    out.write({b, h, i}, evidence.centre(row));
  }
  return judge_outputs(failure.oracle, failure.profile, {out}, failure.options)[0].verdict != Verdict::fail;
}

std::vector<Cause> blank_row_causes(const Failure& failure, const Symptoms& symptoms) {
  const std::vector<Index> wrong = symptoms.wrong_rows();
  if (wrong.empty()) return {};
  if (const auto cause = dead_memory(failure, symptoms, wrong)) {
    if (const auto rival = strides_into_dead_memory(failure, symptoms)) return {*cause, *rival};
    return {*cause};
  }
  if (const auto cause = empty_first_tile(failure, symptoms, wrong)) return {*cause};
  std::vector<Cause> causes;
  const std::optional<Cause> underflow = finite_first_maximum(failure, symptoms, wrong);
  const std::optional<Cause> padding = underflow ? padding_takes_all(failure, wrong) : std::nullopt;
  for (const auto& cause : {underflow, padding, unwritten(failure, symptoms, wrong)}) {
    if (cause) causes.push_back(*cause);
  }
  return causes;
}

std::optional<Cause> lse_cause(const Failure& failure) {
  const Tensor& lse = *failure.outputs.lse;
  const Evidence evidence = failure.evidence();
  const std::vector<double> got = lse.values();
  const double* centre = evidence.expectation.lse_centre.data<double>();
  // `predicted` gives a row's faulty LSE, and how much it magnifies an error of the true one.
  const auto fits = [&](auto predicted) {
    std::vector<double> restored(got.size());
    for (Index row = 0; row < std::ssize(got); ++row) {
      const auto [value, slope] = predicted(centre[row], RowId::of(row, failure.shape()).h);
      const double excess = std::max(0.0, std::abs(got[row] - value) - ulp(value, float_format(lse.dtype())) / 2);
      restored[row] = std::isfinite(got[row]) ? centre[row] + excess / slope : got[row];
    }
    const Outputs outputs{evidence.expectation.centre, Tensor::from_values(DType::fp64, lse.shape(), restored)};
    return judge_outputs(failure.oracle, failure.profile, outputs, failure.options)[1].verdict != Verdict::fail;
  };
  using std::numbers::log2e;
  if (fits([](double x, Index) { return std::pair(x * log2e, log2e); })) {
    return Cause{"lse-base", "The LSE is in base 2: it is log2(e) = 1.4427 times the natural logarithm."};
  }
  const std::optional<Tensor>& sinks = failure.problem().terms().sinks;
  const auto without_sink = [&](double x, Index h) {
    const double keys_share = -std::expm1(sinks->at({h}) - x);
    return std::pair(x + std::log(keys_share), 1 / keys_share);
  };
  if (sinks && fits(without_sink)) {
    return Cause{"sink-count", "The sink is left out of the LSE."};
  }
  return std::nullopt;
}

}  // namespace attnparity::inline explain
