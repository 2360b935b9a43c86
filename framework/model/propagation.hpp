#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/harness/noise.hpp"
#include "framework/report/report.hpp"

namespace attnparity {

/// One forward pass of a model.
struct ForwardPass {
  std::vector<Tensor> attention;  ///< Each attention call's output, with 0 in the rows of padding.
  Tensor logits;                  ///< [tokens, candidates], without padding. Without a head: the last hidden states.
};

/// What the last tensor of a pass is.
struct Head {
  bool gives_logits = true;
  std::optional<Tensor> targets = {};  ///< For the loss: see cross_entropy.
};

/// The error that implementations inherit, each feeding its own next layer, against an fp64 model.
/// It keeps the passes of the fp64 model and of the implementations; those for the noise are only measured.
class Propagation {
 public:
  /// The name of the fp64 model among the logits' comparisons.
  static constexpr const char* exact_name = "fp64";
  /// How many noisy passes the band is meant to come from.
  static constexpr Index noisy_passes = 4;

  Propagation(ForwardPass exact, Head head) : exact_(std::move(exact)), head_(std::move(head)) {}

  // These throw InputError for a pass that does not match the fp64 model's, call for call.

  /// The pass whose attention is the reference, rounded once.
  void add_rounded(const ForwardPass& pass);
  /// A pass whose attention is noisy_attention. A band needs at least two.
  void add_noisy(const ForwardPass& pass);
  /// An implementation's pass, and the logits of a second one.
  void add_run(const std::string& name, ForwardPass pass, const Tensor& repeated_logits);

  /// Adds the amplification and the propagated pairs to `report`, and the logits and losses to `model`.
  void add_to(Report& report, ModelRecord& model, const Closeness& closeness) const;

 private:
  struct Run {
    std::string name;
    ForwardPass pass;
    Curve curve;
    bool repeatable;
  };

  std::vector<double> errors_of(const ForwardPass& pass) const;
  double loss_of(const ForwardPass& pass) const;
  Amplification amplification(const std::string& case_name) const;
  std::vector<LogitComparison> logit_comparisons() const;

  ForwardPass exact_;
  Head head_;
  double exact_loss_ = loss_of(exact_);
  std::vector<NoiseSample> noise_ = std::vector<NoiseSample>(exact_.attention.size());
  double noise_loss_difference_ = 0;
  std::optional<Tensor> first_noisy_logits_;
  std::optional<LogitComparison> noise_logits_;
  std::vector<Run> runs_;
};

}  // namespace attnparity
