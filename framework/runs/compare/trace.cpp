#include "framework/runs/compare/trace.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "framework/base/core/parallel.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/runs/compare/same_sequences.hpp"

namespace attnparity::inline runs {
namespace {

constexpr Index piece_elems = 1 << 13;

/// At or below it, a value is its dtype's minimum or -inf. A widened fp32 minimum is one too.
double lowest_of(const Tensor& tensor) {
  return is_float(tensor.dtype()) ? std::max(-float_format(tensor.dtype()).max_finite, -1e38) : -infinity;
}

/// A few values such as -1e9 would be all of a norm, and hide any error in the rest. So each counts as a value of the
/// ordinary ones' size, with its own relative error.
struct Sums {
  double ordinary = 0;  ///< The squared errors of the ordinary values, whose own squares and number follow.
  double size = 0;
  double count = 0;
  double large = 0;
  double large_shares = 0;

  void add(double error, double value, double other) {
    if (std::abs(value) < -hiding_bias) {
      ordinary += error * error;
      size += value * value;
      ++count;
    } else if (error != 0) {
      large += error * error;
      large_shares += std::pow(error / std::max(std::abs(value), std::abs(other)), 2);
    }
  }

  double root() const {
    const double sum = ordinary + (size > 0 ? large_shares * size / count : large);
    return std::isnan(sum) ? infinity : std::sqrt(sum);
  }
};

Tensor flat(const Tensor& tensor) { return tensor.reshaped({tensor.numel()}); }

/// The sums of `add(first, values)` over pieces of a flat tensor, in one order for any thread count.
Sums sum_pieces(const Tensor& tensor, const std::function<Sums(Index, std::span<const double>)>& add) {
  std::vector<Sums> parts(ceil_div(tensor.numel(), piece_elems));
  parallel_for(std::ssize(parts), [&](Index piece) {
    std::vector<double> values(std::min(piece_elems, tensor.numel() - piece * piece_elems));
    tensor.read({piece * piece_elems}, values);
    parts[piece] = add(piece * piece_elems, values);
  });
  Sums sums;
  for (const Sums& part : parts) {
    for (const auto member : {&Sums::ordinary, &Sums::size, &Sums::count, &Sums::large, &Sums::large_shares})
      sums.*member += part.*member;
  }
  return sums;
}

}  // namespace

TracedCall::TracedCall(Index number, std::string module, Problem call, const Tensor& result, Profile rounding)
    : layer(number), name(std::move(module)), problem(std::move(call)), profile(std::move(rounding)) {
  const Tensor live = live_rows(effective_mask(problem));
  out = with_rows_zeroed(result, [&](Index b, Index h, Index i) { return live.at({b, h, i}) == 0; });
}

double distance(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return infinity;
  const Tensor other = flat(b);
  const auto add = [&, low_a = lowest_of(a), low_b = lowest_of(b)](Index first, std::span<const double> xs) {
    std::vector<double> ys(xs.size());
    other.read({first}, ys);
    Sums sums;
    for (std::size_t i = 0; i < xs.size(); ++i) {
      sums.add(xs[i] == ys[i] || (xs[i] <= low_a && ys[i] <= low_b) ? 0 : xs[i] - ys[i], ys[i], xs[i]);
    }
    return sums;
  };
  return sum_pieces(flat(a), add).root();
}

double magnitude(const Tensor& tensor) {
  const auto add = [lowest = lowest_of(tensor)](Index, std::span<const double> values) {
    Sums sums;
    for (const double x : values) sums.add(x > lowest && x < infinity ? x : 0, x, x);
    return sums;
  };
  return sum_pieces(flat(tensor), add).root();
}

const TracedCall* Trace::call_at(Index layer) const {
  const auto found = std::ranges::lower_bound(calls, layer, {}, &TracedCall::layer);
  return found != calls.end() && found->layer == layer ? &*found : nullptr;
}

bool lines_up(const Trace& trace, const Trace& standard) {
  if (!trace.is_partial && trace.calls.size() != standard.calls.size()) return false;
  return std::ranges::all_of(trace.calls, [&](const TracedCall& call) {
    return call.layer < std::ssize(standard.calls) && call.out.shape() == standard.calls[call.layer].out.shape();
  });
}

Figures distances(const Trace& trace, const Trace& standard) {
  Figures found{std::vector(standard.calls.size(), no_figure)};
  if (lines_up(trace, standard)) {
    for (const TracedCall& call : trace.calls) {
      const TracedCall& other = standard.calls[call.layer];
      found.calls[call.layer] = distance(without_padding(call, other).out, without_padding(other, call).out);
    }
  }
  for (const auto& [name, value] : standard.outputs) {
    const auto own = std::ranges::find(trace.outputs, name, &NamedOutput::name);
    found.outputs.push_back(own == trace.outputs.end() ? no_figure : distance(own->value, value));
  }
  return found;
}

Figures magnitudes(const Trace& trace) {
  Figures found;
  for (const TracedCall& call : trace.calls) found.calls.push_back(magnitude(call.out));
  for (const NamedOutput& output : trace.outputs) found.outputs.push_back(magnitude(output.value));
  return found;
}

}  // namespace attnparity::inline runs
