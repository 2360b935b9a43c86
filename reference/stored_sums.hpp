#pragma once

#include "reference/key_sums.hpp"

// Sums that a kernel stores in the input type before its result is complete.
namespace attnparity {

/// Their errors in one row of the output, with all keys taken as independent.
class StoredErrors {
 public:
  StoredErrors(const NoiseModel& model, const RowScale& row)
      : u_(model.input.unit_roundoff()),
        least_(model.input.min_normal),
        half_widths_(model.half_widths()),
        gain_(stored_gain(model, row)),
        outputs_((model.stored.output ? 1 : 0) + (model.stored.sinks ? 1 : 0)),
        steps_(model.stored.accumulator_keys > 0 ? std::ceil(row.keys / model.stored.accumulator_keys) : 0),
        parts_(model.stored.partials || steps_ > 0 ? 1 : 0),
        part_gain_(model.stored.lse ? row.log_magnitude : 0),
        swallowed_(std::min(u_ / 2, model.stored.output || parts_ > 0 ? 1
                                    : model.stored.sinks              ? row.sink_p
                                                                      : 0) +
                   model.gain_error) {}

  /// A number that is rounded already, and then changed by under half an ulp, rounds back. So a factor within u / 2 of
  /// 1 is lost in every channel alike. They share the error of dropout's factor too.
  double coherent(double o) const { return swallowed_ * std::abs(o); }

  /// A running sum is a line from 0 to o, and a random bridge about it: its mean square is o^2 / 3 + sum p^2 v^2 / 6.
  double variance(const ValueSums& sums, double o) const {
    return variance(o, std::max(sums.square, o * o), o * o / 3 + sums.square / 6);
  }

  /// For one element, wherever the keys are split and in whichever order they come.
  double largest_variance(const ValueSums& sums, double o) const {
    // The splits' outputs, weighted, add up to sum p |v| at most: z deviations need not reach past that worst case.
    const double parts = std::min(sums.accumulator(), sums.magnitude / half_widths_);
    return variance(o, parts * parts, o * o + sums.square);
  }

  double worst_case(const ValueSums& sums, double o) const {
    return gain_.worst_case * std::abs(o) + u_ * outputs_ * (std::abs(o) + least_) +
           u_ * (parts_ + part_gain_ + 2 * steps_) * (sums.magnitude + least_);
  }

 private:
  /// The last two are squares: summed over the parts, and the running sum's mean.
  double variance(double o, double parts, double running) const {
    const double squares = outputs_ * o * o + (parts_ + part_gain_ * part_gain_) * parts + steps_ * running;
    return (gain_.width2 * o * o + u_ * u_ * (squares + (outputs_ + parts_ + steps_) * least_ * least_)) / 3;
  }

  double u_;
  double least_;
  double half_widths_;
  StoredGain gain_;
  double outputs_;    ///< Roundings of the whole output.
  double steps_;      ///< Of the running one.
  double parts_;      ///< Of each split's or tile's own.
  double part_gain_;  ///< The half-width of the error of a split's weight, over u.
  double swallowed_;
};

/// A running sum that is rounded to `format`, in some replicas. Each holds it times a factor of its own, near `unit`.
class StoredSum {
 public:
  /// It adds the errors to `noise`, which is [any number of replicas, channels].
  StoredSum(const FloatFormat& format, double unit, std::span<double> noise, std::size_t channels, Index seed = 0);

  void add(std::span<const double> part);
  void restart() { std::ranges::fill(sums_, 0); }

 private:
  FloatFormat format_;
  std::span<double> noise_;
  Channels factors_;
  Channels sums_;
};

/// [replicas, channels] of their errors, in which equal numbers round alike. Empty if the model stores no sum.
Channels sample_stored_sums(const NoiseModel& model, const RowKeys& row);

}  // namespace attnparity
