#include "framework/explain/probes/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/words.hpp"

namespace attnparity::inline explain {
namespace {

constexpr std::size_t most_examples = 4;

/// With the digits that it takes to show two of the difference between `x` and `other`.
std::string apart_from(double x, double other) {
  const double closeness = std::abs(x / (x - other));
  const int digits = closeness > 10 ? static_cast<int>(std::min(std::log10(closeness) + 2.5, 9.0)) : 3;
  return fmt::format("{:.{}g}", x, digits);
}

double error_of(const Reading& reading) { return std::abs(reading.got - reading.expected); }

/// The median of got / expected, over the keys whose weight can be read on both sides; 1 if there is none.
double typical_ratio(std::span<const Reading> keys) {
  std::vector<double> ratios;
  for (const Reading& key : keys) {
    if (std::min(key.got, key.expected) > key.tolerance) ratios.push_back(key.got / key.expected);
  }
  std::ranges::sort(ratios);
  return ratios.empty() ? 1 : ratios[ratios.size() / 2];
}

}  // namespace

std::string Wording::row(const RowId& at) const {
  return fmt::format("Row {} of batch {}, head {}", origin_.rows.begin + at.i, origin_.batches.begin + at.b,
                     origin_.heads.begin + at.h);
}

std::string Wording::key_range(Index first, Index last) const {
  const Index offset = origin_.keys.begin;
  return first == last ? std::to_string(offset + first) : fmt::format("{}-{}", offset + first, offset + last);
}

std::string Wording::key_list(std::span<const Index> keys) const {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < keys.size(); first = ++last) {
    while (last + 1 < keys.size() && keys[last + 1] == keys[last] + 1) ++last;
    ranges.push_back(key_range(keys[first], keys[last]));
  }
  return fmt::format("{} {}", keys.size() == 1 ? "key" : "keys", listed(ranges));
}

std::string Wording::wrong_keys(const RowId& at, std::span<const Reading> keys, bool complete) const {
  std::vector<Index> extra;
  std::vector<Index> missed;
  Index seen = 0;
  for (const Reading& key : keys) {
    seen += key.got > 0 ? 1 : 0;
    if ((key.got > 0) != (key.expected > 0)) (key.got > 0 ? extra : missed).push_back(key.position);
  }
  std::string text =
      fmt::format("{} sees {}{}; the mask allows {}.", row(at), counted(seen, "key"),
                  complete ? "" : fmt::format(" of the {} that were read", with_commas(std::ssize(keys))),
                  with_commas(seen - std::ssize(extra) + std::ssize(missed)));
  if (!extra.empty()) text += fmt::format(" It should not see {}.", key_list(extra));
  if (!missed.empty()) text += fmt::format(" It misses {}.", key_list(missed));
  return text;
}

std::string Wording::wrong_channel(const RowId& at, std::span<const Reading> channels) const {
  const Reading worst = std::ranges::max(channels, {}, error_of);
  return fmt::format(
      "{} does not return a value that all its keys share, and no weights could explain that: channel {} is {}, not "
      "{}.",
      row(at), worst.position, apart_from(worst.got, worst.expected), apart_from(worst.expected, worst.got));
}

std::string Wording::scaled_logits(const RowId& at, double factor) const {
  return fmt::format("{} has logits that are {} times the reference's.", row(at), apart_from(factor, 1));
}

std::string Wording::scaled_weights(const RowId& at, std::span<const RatioRun> runs) const {
  if (runs.size() < 2) {
    return fmt::format("{} has the reference's logits, but weights of about {} times the reference's.", row(at),
                       apart_from(runs.empty() ? 1 : runs.front().factor, 1));
  }
  std::vector<std::string> parts;
  for (const RatioRun& run : runs) {
    parts.push_back(fmt::format("{} at {} {}", apart_from(run.factor, 1), run.count == 1 ? "key" : "keys",
                                key_range(run.first, run.last)));
  }
  return fmt::format("{} has the reference's weights times a factor for each run of keys: {}.", row(at), listed(parts));
}

std::string Wording::logits(std::span<const Reading> keys, double lse) const {
  const double ratio = typical_ratio(keys);
  std::vector<Reading> shown;
  for (const Reading& key : keys) {
    const Reading aligned{key.position, key.got / ratio, key.expected, key.tolerance / ratio};
    if (aligned.got >= 0 && error_of(aligned) > aligned.tolerance) shown.push_back(aligned);
  }
  if (shown.empty()) return "";
  std::ranges::stable_sort(shown, std::greater{}, error_of);
  shown.resize(std::min(shown.size(), most_examples));
  std::ranges::sort(shown, {}, &Reading::position);
  std::vector<std::string> parts;
  for (const Reading& key : shown) {
    const double got = std::log(key.got) + lse;
    const double expected = std::log(key.expected) + lse;
    parts.push_back(fmt::format("key {} has {}, not {}", origin_.keys.begin + key.position, apart_from(got, expected),
                                apart_from(expected, got)));
  }
  return fmt::format(" Its logits, read out up to a constant: {}.", fmt::join(parts, "; "));
}

std::string Wording::total_weight(const RowId& at, const WorstElement& worst) const {
  return fmt::format(" {} gives {} for V = 1, not {}.", row(at), apart_from(worst.got, worst.expected),
                     apart_from(worst.expected, worst.got));
}

}  // namespace attnparity::inline explain
