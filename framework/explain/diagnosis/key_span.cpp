// Where K is stale, each row's weights change in a way of their own, and no factor fits. But the error is still a sum
// of multiples of v_j - g over those keys. If they are fewer than Dv, no other error lies in so small a subspace.
#include <algorithm>

#include "framework/base/linalg/vectorised.hpp"
#include "framework/explain/diagnosis/key_runs.hpp"

namespace attnparity::inline explain {
namespace {

using Vector = std::vector<double>;

/// Takes from `x` its part along `direction`, whose norm is 1.
ATTNPARITY_VECTORISED void remove_along(Vector& x, const Vector& direction) {
  const double share = dot(x, direction);
  for (std::size_t c = 0; c < x.size(); ++c) x[c] -= share * direction[c];
}

/// In units of the row's noise.
struct RowError {
  const WeighedRow& row;
  Vector error;

  ATTNPARITY_VECTORISED Vector direction(Index key) const {
    Vector pull(error.size());
    if (row.call.visible[key] == 0) return pull;
    const double factor = row.call.value_factor(key);
    const std::span<const double> value = row.call.value(key);
    for (std::size_t c = 0; c < pull.size(); ++c) pull[c] = (factor * value[c] - row.call.got[c]) * row.precision[c];
    return pull;
  }

  /// How many keys, from `key` in steps of `step`, it takes to leave only `noise`; over `most` if those do not.
  Index keys_needed(Index key, Index step, Index most, double noise) const {
    Vector left = error;
    std::vector<Vector> basis;
    for (Index count = 1; count <= most && key >= 0 && key < row.call.key_count(); ++count, key += step) {
      Vector pull = direction(key);
      const double size = dot(pull, pull);
      for (const Vector& known : basis) remove_along(pull, known);
      const double rest = dot(pull, pull);
      if (!(rest > size * fp64_format.epsilon)) continue;
      for (double& x : pull) x *= 1 / std::sqrt(rest);
      remove_along(left, basis.emplace_back(std::move(pull)));
      if (dot(left, left) <= noise) return count;
    }
    return most + 1;
  }
};

/// The key whose direction takes the largest share of the rows' errors.
Index likeliest_key(const std::vector<RowError>& rows) {
  Vector shares(rows[0].row.call.key_count());
  for (const RowError& row : rows) {
    for (Index key = 0; key < std::ssize(shares); ++key) {
      const Vector pull = row.direction(key);
      const double sizes = dot(pull, pull) * row.row.baseline;
      if (sizes > 0) shares[key] += std::pow(dot(pull, row.error), 2) / sizes;
    }
  }
  return std::ranges::max_element(shares) - shares.begin();
}

}  // namespace

std::optional<KeySpan> fit_key_span(const std::vector<WeighedRow>& suspects, double noise) {
  // Three quarters of the dimensions leave a quarter of any other error's energy, so it must be well over 4 x noise.
  std::vector<RowError> rows;
  for (const WeighedRow& row : suspects) {
    Misfit misfit;
    if (misfit.of(row, row.call) < 4 * 4 * noise) continue;
    misfit.residuals.resize(row.call.got.size());
    rows.push_back({row, misfit.residuals});
  }
  if (rows.empty()) return std::nullopt;
  const Index most = std::min(3 * std::ssize(rows[0].error) / 4, rows[0].row.call.key_count() / 2);
  const auto needed = [&](Index from, Index step) {
    Index count = 0;
    for (auto row = rows.begin(); row != rows.end() && count <= most; ++row)
      count = std::max(count, row->keys_needed(from, step, most, noise));
    return count;
  };
  const Index seed = likeliest_key(rows);
  for (Index from = seed; from > seed - most && from >= 0; --from) {
    const Index last = from + needed(from, 1) - 1;
    if (last < from + most) return KeySpan{last + 1 - std::min(needed(last, -1), last + 1 - from), last};
  }
  return std::nullopt;
}

}  // namespace attnparity::inline explain
