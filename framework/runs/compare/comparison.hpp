#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/judge/oracle.hpp"
#include "framework/runs/compare/call_difference.hpp"

// docs/internals/method.md, under "Two runs", derives the limits.

namespace attnparity::inline runs {

/// An error is far above another once it has lost three more bits: all that separates bf16 from fp16.
inline constexpr double far_above = 8;

/// The root mean square of one rounding's relative error, in unit roundoffs, for log-uniform numbers: 1 / sqrt(8 ln 2).
inline constexpr double typical_rounding = 0.4247;

/// One of the programs that are compared, and the ways in which it has been run. Only before `demote` is a trace
/// replaced.
struct RunSide {
  std::string name;
  DType narrowest = DType::fp32;           ///< Of the types that it computes in.
  DType narrowest_promoted = DType::fp32;  ///< Narrower only if some operation could not be promoted.
  bool has_backward = false;
  bool has_choices = false;  ///< It selects or compares numbers, where rounding may flip the outcome.
  bool has_fp8 = false;

  std::optional<Trace> real = {};
  std::optional<Trace> promoted = {};  ///< Every operation in fp64.
  std::optional<Trace> rounded = {};   ///< As it is, but with the reference rounded once as its attention.
  std::deque<Trace> noisy = {};        ///< Likewise with noisy_attention.
  /// Promoted, with its constants rounded to the narrower type in which the other side has the same ones.
  std::optional<Trace> matched = {};
  /// Like `function()`, with each constant that no other side reads moved by one rounding of its own type, or with
  /// another side's eps and near ties.
  std::deque<Trace> perturbed = {};
  /// Real, but with the promoted run's discrete choices and its convention for rows that see no key.
  std::optional<Trace> alike = {};

  std::map<Index, Tensor> isolated = {};  ///< By layer: its kernel's output for the first side's Q, K and V.
  std::string fault = {};                 ///< An invariant that it breaks and another side keeps, as a sentence.
  std::string doubt = {};                 ///< Why a difference from it proves nothing, as a sentence.
  std::string wrong_choice = {};          ///< A choice of its real run that is no near tie, as a sentence.

  /// The nearest that it has to the exact result.
  const Trace& truth() const { return promoted ? *promoted : rounded ? *rounded : real.value(); }
  /// What is held to another side's.
  const Trace& function() const { return matched ? *matched : truth(); }
  double roundoff() const;
  /// Whether its real and promoted runs both make that call, with one mask.
  bool keeps_mask(Index layer) const;
};

/// How two sides' functions compare.
struct Contrast {
  std::optional<Difference> difference = {};
  std::optional<Difference> without_effect = {};  ///< Between two calls, where all that the runs return agrees.
  bool is_blind = false;                          ///< Nothing could be compared.
  bool has_only_integers = false;                 ///< Nothing else could.
  bool needed_constants = false;                  ///< They agree only as far as their stored constants allow.
  /// How far their constants put them apart (relative L2), if no rounding of the runs themselves explains that much.
  std::optional<double> coarse_constants = {};
  PromotedPair figures = {};
};

/// The returned tensor of a run whose error is furthest above the noise band, or a layer that is far above it.
struct Excess {
  std::string output = {};
  double rel_l2 = 0;
  double band = 0;
  bool is_finite = true;
  Index elements = 0;

  bool is_far() const { return rel_l2 > far_above * band; }
};

/// Pairs the runs of several programs, and measures them. The caller runs what its answers call for.
class RunComparison {
 public:
  /// The reference stays valid.
  RunSide& add(std::string name) { return sides_.emplace_back(RunSide{std::move(name)}); }
  /// `trace` with its outputs named and ordered as the first trace's: by name where both have it, and the rest
  /// by position. Every trace of a side goes through this.
  Trace paired(Trace trace);

  /// For a side whose promoted run turns out not to be all in fp64.
  void demote(RunSide& side) {
    side.promoted.reset();
    side.matched.reset();
    measured_.clear();
  }

  /// Those that ran.
  std::vector<const RunSide*> sides() const;
  /// Whose noisy runs give `side` its band: of those that compute the same in the same type, the one that errs least.
  const RunSide& band_side(const RunSide& side) const;
  /// Throws InputError if they do not return tensors of the same shapes.
  Contrast contrast(const RunSide& a, const RunSide& b) const;
  /// Of one of the side's traces, against its truth.
  Excess excess(const RunSide& side, const Trace& trace) const {
    const Excess outputs = excess(side, trace, errors(trace, side.truth()));
    return outputs.is_far() ? outputs : far_layer(side).value_or(outputs);
  }
  /// Of another run of the side, against its real one.
  Excess drift(const RunSide& side, const Trace& trace) const {
    return excess(side, trace, distances(trace, side.real.value()));
  }
  /// Whether `side` returns what `other` does, and only its promoted run does not: it rounds on purpose.
  bool needs_rounding(const RunSide& side, const RunSide& other) const;
  /// Whether the side's call at `layer`, promoted, is not the attention of what it was asked.
  bool departs(const RunSide& side, Index layer, const OracleFactory& make_oracle) const;

  const Figures& errors(const Trace& trace, const Trace& standard) const;
  const Figures& sizes(const Trace& trace) const;

 private:
  Excess excess(const RunSide& side, const Trace& trace, const Figures& got) const;
  Figures band_top(const RunSide& side) const;
  std::optional<Excess> far_layer(const RunSide& side) const;
  std::optional<double> far_apart(const RunSide& a, const RunSide& b) const;
  Figures growth(const RunSide& side) const;
  Figures promoted_limits(const RunSide& a, const RunSide& b) const;
  Figures constants(const RunSide& a, const RunSide& b) const;
  Figures rounding_limits(const RunSide& standard, const RunSide& other) const;
  std::optional<Difference> first_call_difference(const RunSide& a, const RunSide& b, const Figures& limits) const;

  std::deque<RunSide> sides_;
  std::optional<std::vector<NamedOutput>> outputs_;
  mutable std::map<std::pair<const Trace*, const Trace*>, Figures> measured_;
};

}  // namespace attnparity::inline runs
