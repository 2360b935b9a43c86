#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/record/training.hpp"

namespace attnparity::inline record {

/// The logits of two runs of a model, over the tokens that are not padding. A logit that is NaN, or infinite in one
/// run only, makes every difference infinite.
struct LogitComparison {
  std::string a = {};
  std::string b = {};
  Index tokens = 0;
  double max_abs = 0;
  double mean_abs = 0;
  double top1_agreement = 0;  ///< The share of tokens at which both rank the same candidate first.
  double mean_kl = 0;         ///< KL(b || a), in nats.
  double max_kl = 0;
};

/// The first step at which two implementations choose different tokens for one sequence.
struct Divergence {
  std::string a;
  std::string b;
  Index sequence = 0;
  Index step = 0;  ///< Step 0 chooses the first new token.
  Index token_a = 0;
  Index token_b = 0;
  std::string text_a = {};  ///< Empty without a tokenizer.
  std::string text_b = {};
  double margin = 0;  ///< The fp64 model's logit of token_a, less that of token_b.
  double noise = 0;   ///< The most that rounding is expected to move the margin.
  /// Both tokens are within `noise` of the fp64 model's best.
  bool near_tie = false;
};

/// The first call at which the keys that reached an implementation's output were not those that the model intends.
struct MaskMisreading {
  Index layer = 0;
  Index extra_pairs = 0;
  Index missing_pairs = 0;
  std::array<Index, 4> first_pair{};  ///< (b, h, q_idx, kv_idx).
};

struct ImplementationRecord {
  std::string name;
  std::optional<Index> first_bad_layer = {};
  std::optional<Index> first_bad_step = {};  ///< Set if that failure came in decoding.
  /// Whether a second forward pass gave the same bits. Nothing if it could not run the whole model.
  std::optional<bool> repeatable = {};
  double loss = std::numeric_limits<double>::quiet_NaN();  ///< NaN without targets.
  Index masks_probed = 0;
  std::optional<MaskMisreading> mask_misreading = {};
  Index decoding_steps = 0;
};

/// The gradients at one attention call's inputs. Errors are relative L2, against the fp64 model's.
struct LayerGradients {
  double norm = 0;  ///< Of dq, dk and dv together.
  double dq_rel_l2 = 0;
  double dk_rel_l2 = 0;
  double dv_rel_l2 = 0;
};

/// A backward pass through the whole model, in which each layer inherits the errors of the others.
struct ModelGradients {
  std::string name;
  double norm = 0;  ///< Of the gradients of all trainable weights.
  double rel_l2 = 0;
  std::vector<LayerGradients> layers = {};
};

/// The first place at which the runs differ by more than rounding.
struct FirstDifference {
  std::optional<Index> layer = {};  ///< Nothing if it shows only in what the runs return.
  std::string tensor = {};          ///< mask, scale, softcap, bias, q, k, v, out or output.
};

/// How far two runs are apart once their rounding is taken out, as relative L2. NaN is for a layer that one lacks.
struct PromotedPair {
  std::string a = {};
  std::string b = {};
  std::vector<double> rel_l2 = {};  ///< Of each layer's attention output.
  std::vector<double> limits = {};
  double output_rel_l2 = 0;  ///< Of the returned tensor that is nearest to its limit.
  double output_limit = 0;
};

struct RunsRecord {
  std::string covers = {};      ///< What was compared beside the calls, as a sentence.
  std::string difference = {};  ///< The first, in words.
  std::optional<FirstDifference> first_difference = {};
  std::vector<PromotedPair> promoted = {};
};

/// What a comparison of a whole model adds to its results.
struct ModelRecord {
  std::string name;
  std::vector<std::string> layers = {};  ///< The module behind each attention call of a forward pass.
  std::vector<ImplementationRecord> implementations = {};
  double reference_loss = std::numeric_limits<double>::quiet_NaN();
  /// Every two implementations, then each against the fp64 model.
  std::vector<LogitComparison> logits = {};
  /// Two runs that differ by harmless rounding alone.
  std::optional<LogitComparison> noise_logits = {};
  std::vector<Divergence> divergences = {};
  /// With labels: the fp64 model's, then those with the reference rounded once, then each implementation's.
  std::vector<ModelGradients> gradients = {};
  /// Set where runs were compared, and not only watched.
  std::optional<RunsRecord> runs = {};
  /// Set by a comparison of training runs, which fills in nothing else but the name.
  std::optional<TrainingRecord> training = {};
};

}  // namespace attnparity::inline record
